package broker_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/wire"
)

const (
	topic = "orders"
	// patience only ends a test that hangs.
	patience = time.Minute
	anyEpoch = -1
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig speaks the bare protocol to a cluster that has one topic of one partition.
type rig struct {
	*testing.T
	*brokertest.Cluster
	ctx context.Context
	dir string
}

func newRig(t *testing.T, adjust ...func(*broker.Config)) *rig { return newRigWith(t, -1, adjust...) }

// newRigWith chooses how many replicas the topic has, where -1 is the default.
func newRigWith(t *testing.T, replicas int16, adjust ...func(*broker.Config)) *rig {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx}
	r.Cluster = brokertest.New(t, append(adjust, func(c *broker.Config) { r.dir = c.Dir })...)
	if replicas < 0 {
		r.must(r.CreateTopic(ctx, topic, 1))
	} else {
		req := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: 1, ReplicationFactor: replicas}}}
		r.must(wire.Error(ask[*kmsg.CreateTopicsResponse](r, 1, req).Topics[0].ErrorCode))
	}
	r.until(func() bool { _, err := r.Leader(ctx, topic, 0); return err == nil }) // which each node must know before a test hampers it
	r.settle()
	return r
}

// smallSegments holds four of fill's batches exactly.
func smallSegments(c *broker.Config) { c.SegmentBytes = 1092 }

// patientNodes keeps a silent node in its place for as long as the test runs.
func patientNodes(c *broker.Config) { c.SessionTimeout, c.ReplicaLagTime = 2*patience, 2*patience }

func (r *rig) must(err error) {
	r.Helper()
	r.expect(err, nil)
}

func (r *rig) expect(err, want error) {
	r.Helper()
	if !errors.Is(err, want) {
		r.Fatalf("got %v, want %v", err, want)
	}
}

// until is for work in the background, of which the protocol gives no sign.
func (r *rig) until(reached func() bool) {
	r.Helper()
	for pause := retry.New(time.Millisecond, 20*time.Millisecond); !reached(); {
		r.must(pause.Wait(r.ctx))
	}
}

func (r *rig) settle() {
	r.Helper()
	r.must(r.Settle(r.ctx))
}

func (r *rig) restart(nodes ...int) {
	r.Helper()
	r.must(r.Restart(nodes...))
	r.settle()
}

// roles returns the leader and its followers.
func (r *rig) roles() (leader, a, b int) {
	r.Helper()
	leader, err := r.Leader(r.ctx, topic, 0)
	r.must(err)
	return leader, leader%3 + 1, (leader+1)%3 + 1
}

func (r *rig) leader() int {
	r.Helper()
	leader, _, _ := r.roles()
	return leader
}

func (r *rig) dial(node int) *wire.Conn {
	r.Helper()
	conn, err := wire.Dial(r.ctx, nil, r.Addrs()[node-1])
	r.must(err)
	r.Cleanup(conn.Close)
	return conn
}

func result[R kmsg.Response](r *rig, call *wire.Call) R {
	r.Helper()
	resp, err := call.Result()
	r.must(err)
	return resp.(R)
}

func ask[R kmsg.Response](r *rig, node int, req kmsg.Request) R {
	r.Helper()
	conn := r.dial(node)
	defer conn.Close()
	return result[R](r, conn.Send(req, time.Now().Add(patience)))
}

func batchOf(producerID int64, sequence int32, values ...string) record.Batch {
	var b record.Builder
	for _, value := range values {
		b.Add(&record.Record{Timestamp: 1000 + int64(sequence), Value: []byte(value)})
	}
	return b.Finish(record.Stamp{ProducerID: producerID, Sequence: sequence})
}

func produceRequest(acks int16, timeout time.Duration, b []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: acks, TimeoutMillis: int32(timeout.Milliseconds()), Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: b}}},
	}}
}

func (r *rig) produce(node int, req *kmsg.ProduceRequest) (int64, error) {
	r.Helper()
	p := ask[*kmsg.ProduceResponse](r, node, req).Topics[0].Partitions[0]
	return p.BaseOffset, wire.Error(p.ErrorCode)
}

// store sends a batch of producer 1 to the leader, and checks where it is acknowledged.
func (r *rig) store(sequence int32, offset int64, values ...string) {
	r.Helper()
	if got, err := r.produce(r.leader(), produceRequest(-1, patience, batchOf(1, sequence, values...))); err != nil || got != offset {
		r.Fatalf("stored %v at %d, %v; want %d", values, got, err, offset)
	}
}

// fill stores n batches of one record in an empty log, and returns their values.
func (r *rig) fill(n int) (values []string) {
	r.Helper()
	for i := range n {
		values = append(values, fmt.Sprintf("%0200d", i))
		r.store(int32(i), int64(i), values[i])
	}
	return values
}

// strand puts a batch in node's log without waiting for any other.
func (r *rig) strand(node int, b record.Batch) {
	r.Helper()
	_, err := r.produce(node, produceRequest(1, patience, b))
	r.must(err)
}

func fetchRequest(offset int64, leaderEpoch int32) *kmsg.FetchRequest {
	p := kmsg.NewFetchRequestTopicPartition()
	p.FetchOffset, p.CurrentLeaderEpoch, p.PartitionMaxBytes = offset, leaderEpoch, 1<<20
	req := kmsg.NewPtrFetchRequest()
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	return req
}

func (r *rig) fetch(node int, req *kmsg.FetchRequest) (values []string, hw int64, err error) {
	r.Helper()
	p := ask[*kmsg.FetchResponse](r, node, req).Topics[0].Partitions[0]
	return r.values(p.RecordBatches), p.HighWatermark, wire.Error(p.ErrorCode)
}

func (r *rig) values(batches []byte) (values []string) {
	r.Helper()
	var reader record.Reader
	var rec record.Record
	for len(batches) > 0 {
		b, rest, err := record.Split(batches)
		r.must(err)
		for reader.Reset(b); reader.Next(&rec); {
			values = append(values, string(rec.Value))
		}
		r.must(errors.Join(b.Verify(), reader.Err()))
		batches = rest
	}
	return values
}

// expectLog checks all that a consumer can read. It follows the leader as a consumer would.
func (r *rig) expectLog(want ...string) {
	r.Helper()
	var got []string
	for hw := int64(len(want)); int64(len(got)) < max(hw, int64(len(want))); {
		r.must(r.ctx.Err())
		req := fetchRequest(int64(len(got)), anyEpoch)
		req.MinBytes, req.MaxWaitMillis = 1, 1000
		values, latest, err := r.fetch(r.leader(), req)
		if !errors.Is(err, kafka.KafkaStorageError) && !errors.Is(err, kafka.NotLeaderForPartition) {
			r.must(err)
		}
		got, hw = append(got, values...), latest
	}
	if !slices.Equal(got, want) {
		r.Fatalf("the log holds %.20q, want %.20q", got, want)
	}
}

// files lists a node's files by a pattern such as "topics/orders-*/*.log".
func (r *rig) files(node int, pattern string) []string {
	r.Helper()
	found, err := filepath.Glob(filepath.Join(r.dir, fmt.Sprint("node-", node), pattern))
	r.must(err)
	return found
}

// onDisk returns the values in a node's log, or nil if a compaction got in the way.
func (r *rig) onDisk(node int) (values []string) {
	r.Helper()
	const segmentHeader = 12
	for _, name := range r.files(node, "topics/"+topic+"-0.*/*.log") {
		content, err := os.ReadFile(name)
		if err != nil {
			return nil
		}
		batches := content[min(segmentHeader, len(content)):]
		record.FoldEpochs(batches)
		values = append(values, r.values(batches)...)
	}
	return values
}

// expectReplicas checks the log on each node's disk.
func (r *rig) expectReplicas(want ...string) {
	r.Helper()
	for node := 1; node <= len(r.Addrs()); node++ {
		if got := r.onDisk(node); !slices.Equal(got, want) {
			r.Fatalf("node %d holds %.20q, want %.20q", node, got, want)
		}
	}
}

func (r *rig) flipBit(name string, at int) {
	r.Helper()
	content, err := os.ReadFile(name)
	r.must(err)
	content[at] ^= 1
	r.must(os.WriteFile(name, content, 0o600))
}
