package statelog_test

import (
	"context"
	"errors"
	"log/slog"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/group"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/broker/internal/simdisk"
	"github.com/onceward/onceward/broker/internal/statelog"
	"github.com/onceward/onceward/broker/internal/txn"
)

// segmentBytes is the one setting in which the tests' internal topics differ from a cluster's.
const segmentBytes = 16 << 10

var (
	orders      = group.TopicPartition{Topic: "orders"}
	outsider    = group.Identity{Generation: -1}
	joinRequest = group.Join{SessionTimeout: time.Minute, ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}}}
)

// node is both coordinators on their real logs, with a disk in memory and a clock that jumps.
type node struct {
	*testing.T
	tick  time.Duration
	disk  disk.FS
	image *controller.Image

	replicas     *replica.Set
	groups       *group.Coordinator
	transactions *txn.Coordinator
	stop         func()
}

func withNode(t *testing.T, tick time.Duration, test func(n *node)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		n := &node{T: t, tick: tick, disk: simdisk.NewMemory(), image: controller.NewImage(), stop: func() {}}
		settings, one := controller.InternalSettings(), []int32{1}
		settings.SegmentBytes = new(int64(segmentBytes))
		for i, name := range []string{controller.OffsetsTopic, controller.TransactionsTopic} {
			partitions := slices.Repeat([]controller.Partition{{Replicas: one, ISR: one, Leader: 1}}, controller.Shards)
			n.image.Topics[name] = &controller.Topic{Name: name, ID: controller.TopicID{byte(i + 1)}, Settings: settings, Partitions: partitions}
		}
		n.restart()
		defer func() { n.stop() }()
		test(n)
	})
}

func (n *node) must(err error) {
	if n.Helper(); err != nil {
		n.Fatal(err)
	}
}

func (n *node) restart() {
	n.stop()
	var err error
	n.replicas, err = replica.Open(replica.Config{Self: 1, FS: n.disk, NoSync: true, Tick: n.tick, LagTime: time.Minute, Logger: slog.Default()}, nil)
	n.must(err)
	n.replicas.Apply(n.image, false)
	n.groups = group.New(n.replicaOf(controller.OffsetsTopic), slog.Default())
	n.transactions = txn.New(n.replicaOf(controller.TransactionsTopic), n.mark, slog.Default())

	ctx, cancel := context.WithCancel(n.Context())
	var running sync.WaitGroup
	running.Go(func() { n.replicas.Run(ctx, func(context.Context, *controller.Update) error { return nil }) })
	running.Go(func() { n.groups.Run(ctx, n.tick, func() *controller.Image { return n.image }) })
	running.Go(func() { n.transactions.Run(ctx, n.tick) })
	n.stop = func() {
		cancel()
		running.Wait()
		n.groups.Close()
		n.must(n.replicas.Close())
	}
	synctest.Wait()
}

func (n *node) partitionID(topic string, index int32) controller.PartitionID {
	return controller.PartitionID{Topic: n.image.Topics[topic].ID, Index: index}
}

func (n *node) replicaOf(topic string) func(int32) *replica.Partition {
	return func(index int32) *replica.Partition { return n.replicas.Partition(n.partitionID(topic, index)) }
}

func (n *node) mark(_ context.Context, e replica.Ending, partitions []controller.PartitionID, _ func() bool) (err error) {
	for _, id := range partitions {
		_, failure := n.replicas.Partition(id).Mark(e, replica.AnyEpoch)
		err = errors.Join(err, failure)
	}
	return err
}

// size adds up all files of a topic.
func (n *node) size(topic string) (total int64) {
	synctest.Wait()
	dirs, err := n.disk.List("topics")
	n.must(err)
	for _, dir := range dirs {
		names, err := n.disk.List(path.Join("topics", dir))
		n.must(err)
		for i := 0; strings.HasPrefix(dir, topic) && i < len(names); i++ {
			content, err := disk.ReadAll(n.disk, path.Join("topics", dir, names[i]))
			n.must(err)
			total += int64(len(content))
		}
	}
	if total == 0 {
		n.Fatalf("%s has no files", topic)
	}
	return total
}

func (n *node) join(id string) group.Identity {
	joined := <-n.groups.Join(id, joinRequest)
	n.must(joined.Err)
	who := group.Identity{MemberID: joined.MemberID, Generation: joined.Generation}
	n.must((<-n.groups.Sync(id, group.Sync{Identity: who})).Err)
	return who
}

func (n *node) commit(id string, in *statelog.Writer, offset int64) {
	n.must(n.groups.Commit(id, outsider, in, []group.Commit{{TopicPartition: orders, Offset: group.Offset{Offset: offset}}})(n.Context()))
}

func (n *node) initProducer(id string) txn.Producer {
	producer, err := n.transactions.Init(n.Context(), id, txn.Producer{ID: -1}, time.Minute)
	n.must(err)
	return producer
}

// transact writes one offset in a transaction.
func (n *node) transact(id string, p txn.Producer, groupID string, offset int64, commit bool) txn.Producer {
	shard := n.partitionID(controller.OffsetsTopic, controller.ShardOf(groupID))
	_, terms, err := n.replicas.Partition(shard).Standing(p.ID)
	n.must(err)
	n.must(n.transactions.Enroll(n.Context(), txn.Enrolment{ID: id, Producer: p, Partitions: []controller.PartitionID{shard}, Mode: txn.Implicit}))
	n.commit(groupID, &statelog.Writer{ProducerID: p.ID, Epoch: p.Epoch, Terms: terms}, offset)
	next, err := n.transactions.End(n.Context(), id, p, commit, true)
	n.must(err)
	return next
}

func (n *node) expectOffset(id string, want int64) {
	n.Helper()
	offsets, unstable, err := n.groups.Offsets(id)
	if err != nil || offsets[orders].Offset != want || len(unstable) > 0 {
		n.Fatalf("group %s has %+v, unstable %v, %v; want %d", id, offsets, unstable, err, want)
	}
}

func (n *node) expectGroups(want ...string) {
	n.Helper()
	listed, err := n.groups.List()
	var got []string
	for _, g := range listed {
		got = append(got, g.ID)
	}
	if slices.Sort(got); err != nil || !slices.Equal(got, want) {
		n.Fatalf("the groups are %q, %v; want %q", got, err, want)
	}
}
