package broker_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/wire"
)

// twin is partition 0 of a topic that has two replicas, either of which may acknowledge alone.
type twin struct {
	*rig
	name string
}

func newTwin(r *rig, name, unclean string) twin {
	r.Helper()
	// With as many partitions as nodes, the next topic's are placed alike.
	req := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: 3, ReplicationFactor: 2,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{
			{Name: "unclean.leader.election.enable", Value: &unclean}, {Name: "min.insync.replicas", Value: new("1")},
		}}}}
	r.must(wire.Error(ask[*kmsg.CreateTopicsResponse](r, 1, req).Topics[0].ErrorCode))
	return twin{r, name}
}

func (w twin) stateAt(node int) kmsg.MetadataResponseTopicPartition {
	w.Helper()
	return ask[*kmsg.MetadataResponse](w.rig, node, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &w.name}}}).Topics[0].Partitions[0]
}

func (w twin) writeAt(node int, producerID int64, value string) error {
	w.Helper()
	req := produceRequest(-1, patience, batchOf(producerID, 0, value))
	req.Topics[0].Topic = w.name
	_, err := w.produce(node, req)
	return err
}

func (w twin) write(producerID int64, value string) {
	w.Helper()
	leader, err := w.Leader(w.ctx, w.name, 0)
	w.must(err)
	w.must(w.writeAt(leader, producerID, value))
}

// read has a new member of the topic's group read and commit want, or returns what stops it.
func (w twin) read(want ...string) error {
	w.Helper()
	c, err := consumer.New(consumer.Config{Brokers: w.Addrs(), GroupID: w.name, Topics: []string{w.name}})
	w.must(err)
	defer func() { _ = c.Close() }() // which may repeat the error
	for _, value := range want {
		m, err := c.Fetch(w.ctx)
		if err != nil {
			return err
		}
		if w.must(c.Commit(w.ctx, m)); string(m.Value) != value {
			w.Fatalf("topic %s gave %q, want %q", w.name, m.Value, value)
		}
	}
	return nil
}

func TestUncleanElectionOffWaitsAndOnServesWhileTheConsumerReportsTheLoss(t *testing.T) {
	r := newRig(t)
	off, on := newTwin(r, "off", "false"), newTwin(r, "on", "true")
	r.settle()
	replicas := off.stateAt(1).Replicas
	if !slices.Equal(replicas, on.stateAt(1).Replicas) {
		t.Fatal("the two partitions are on different nodes")
	}
	holder, stale := int(replicas[0]), int(replicas[1])
	off.write(1, "on both")
	on.write(1, "on both")
	r.Kill(stale)
	r.settle()
	for _, w := range []twin{off, on} {
		w.write(2, "on one")
		r.must(w.read("on both", "on one"))
	}

	r.Kill(holder)
	r.must(r.Restart(stale))
	on.write(3, "in its place")
	on.write(4, "after")
	// The controller heard of both logs at once, so it has decided on the other too.
	if state := off.stateAt(stale); state.Leader != -1 {
		t.Fatalf("with the setting off: %+v", state)
	}
	r.expect(off.writeAt(stale, 3, "refused"), kafka.NotLeaderForPartition)

	r.restart()
	off.write(4, "after")
	r.must(off.read("after"))
	err := on.read("after")
	want := consumer.GapError{Topic: on.name, Cause: consumer.ErrTruncated, Offset: 2, LogEnd: 3, Resume: 1}
	if gap, is := errors.AsType[*consumer.GapError](err); !is || *gap != want {
		t.Errorf("with the setting on: %v; want %v", err, &want)
	}
}
