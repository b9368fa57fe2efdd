package broker_test

import (
	"errors"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/internal/wire"
)

func (r *rig) listOffset(node int, timestamp int64) (int64, error) {
	r.Helper()
	want := kmsg.NewListOffsetsRequestTopicPartition()
	want.Timestamp = timestamp
	req := &kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{want}}}}
	p := ask[*kmsg.ListOffsetsResponse](r, node, req).Topics[0].Partitions[0]
	return p.Offset, wire.Error(p.ErrorCode)
}

func (r *rig) describe(node int) kmsg.MetadataResponseTopicPartition {
	r.Helper()
	return ask[*kmsg.MetadataResponse](r, node, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new(topic)}}}).Topics[0].Partitions[0]
}

func TestDeposedLeaderCutsWhatOnlyItHad(t *testing.T) {
	r := newRig(t)
	r.store(0, 0, "a")
	old := r.leader()
	r.Isolate(old)
	_, err := r.produce(old, produceRequest(-1, patience, batchOf(1, 1, "b", "c")))
	r.expect(err, kafka.NotLeaderForPartition)

	r.strand(r.leader(), batchOf(2, 0, "x"))
	r.Heal()
	r.settle()
	r.store(1, 2, "b", "c")
	r.expectReplicas("a", "x", "b", "c")
}

func TestRetryOfACutBatchIsStored(t *testing.T) {
	r := newRig(t)
	r.store(0, 0, "a")
	old := r.leader()
	r.Isolate(old)
	r.strand(old, batchOf(1, 1, "b"))
	r.strand(r.leader(), batchOf(2, 0, "x"))
	r.Heal()
	r.settle()

	r.Kill(r.leader())
	r.settle()
	if leader := r.leader(); leader != old {
		t.Fatalf("node %d leads, not the preferred %d", leader, old)
	}
	r.store(1, 2, "b")
	r.expectLog("a", "x", "b")
}

func TestFollowerAsksAgainForAnEpochThatItNeverHad(t *testing.T) {
	r := newRig(t, brokertest.Durable)
	r.store(0, 0, "a")
	first := r.leader()
	r.Isolate(first)
	r.strand(first, batchOf(2, 0, "x", "y"))
	r.settle()
	second := r.leader()
	r.Isolate(second)
	r.strand(second, batchOf(3, 0, "only on the second leader"))
	r.Kill(second)
	r.Heal()
	r.settle()

	r.store(1, 1, "b")
	r.restart()
	r.store(2, 2, "c")
	r.expectReplicas("a", "b", "c")
}

func TestLeaderEpochsFenceReaders(t *testing.T) {
	r := newRig(t)
	r.store(0, 0, "a", "b")
	r.Kill(r.leader())
	r.restart()
	r.store(2, 2, "c")
	leader, follower, _ := r.roles()
	epoch := r.describe(leader).LeaderEpoch
	for known, want := range map[int32]error{epoch - 1: kafka.FencedLeaderEpoch, epoch: nil, epoch + 1: kafka.UnknownLeaderEpoch} {
		_, _, err := r.fetch(leader, fetchRequest(0, known))
		r.expect(err, want)
	}
	_, _, err := r.fetch(follower, fetchRequest(0, epoch))
	r.expect(err, kafka.NotLeaderForPartition)

	for asked, want := range map[int32]int64{0: 2, epoch: 3, epoch + 1: -1} {
		req := &kmsg.OffsetForLeaderEpochRequest{Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
			{Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: epoch, LeaderEpoch: asked}}},
		}}
		if got := ask[*kmsg.OffsetForLeaderEpochResponse](r, leader, req).Topics[0].Partitions[0]; got.ErrorCode != 0 || got.EndOffset != want {
			t.Errorf("end of epoch %d: %+v, want %d", asked, got, want)
		}
	}
}

func TestNothingIsAcknowledgedOrShownBeforeTheISRHasIt(t *testing.T) {
	r := newRig(t, patientNodes)
	r.store(0, 0, "a")
	leader, follower, _ := r.roles()
	r.Isolate(follower)
	for range 2 { // the second is a duplicate, and waits as well
		_, err := r.produce(leader, produceRequest(-1, 50*time.Millisecond, batchOf(1, 1, "b")))
		r.expect(err, kafka.RequestTimedOut)
	}
	if values, hw, err := r.fetch(leader, fetchRequest(0, anyEpoch)); err != nil || hw != 1 || len(values) != 1 {
		t.Fatalf("a consumer sees %q up to %d, %v", values, hw, err)
	}
	r.Heal()
	r.store(1, 1, "b")
	r.expectReplicas("a", "b")
	if stats := r.Stats(); stats.DuplicateBatches != 2 {
		t.Errorf("%+v", stats)
	}
}

func TestLaggingFollowerLeavesTheISRAndReturns(t *testing.T) {
	r := newRig(t, patientNodes, func(c *broker.Config) { c.ReplicaLagTime = 500 * time.Millisecond })
	leader, a, b := r.roles()
	if controller := ask[*kmsg.MetadataResponse](r, leader, &kmsg.MetadataRequest{}).ControllerID; int(controller) == a {
		a = b
	}
	r.Isolate(a) // which nobody will fence
	r.store(0, 0, "a")
	if isr := r.describe(leader).ISR; len(isr) != 2 {
		t.Fatalf("ISR %v", isr)
	}
	r.Heal()
	r.settle()
	r.expectReplicas("a")
}

func TestWritesAreRefusedBelowMinISR(t *testing.T) {
	r := newRig(t, func(c *broker.Config) { c.Nodes = 5 })
	r.store(0, 0, "a")
	state := r.describe(1)
	for _, node := range state.Replicas[1:] {
		r.Kill(int(node))
	}
	r.settle()
	leader := int(state.Leader)
	_, err := r.produce(leader, produceRequest(-1, patience, batchOf(2, 0, "refused")))
	r.expect(err, kafka.NotEnoughReplicas)
	r.strand(leader, batchOf(1, 1, "b"))
	if _, hw, err := r.fetch(leader, fetchRequest(0, anyEpoch)); err != nil || hw != 1 {
		t.Fatalf("high watermark %d, %v", hw, err)
	}
	r.restart()
	r.expectLog("a", "b")
}

func TestNewLeaderNeverGivesAnOlderLatestOffset(t *testing.T) {
	r := newRig(t, func(c *broker.Config) { c.Nodes = 5 })
	state := r.describe(1)
	r.Kill(int(state.Replicas[2]))
	r.settle()
	// The follower holds the record, but learns of the watermark only with its next answer.
	for offset := range int64(20) {
		r.store(int32(offset), offset, "a")
		r.Kill(r.leader())
		r.settle()
		latest, err := r.listOffset(r.leader(), -1)
		if errors.Is(err, kafka.OffsetNotAvailable) {
			r.restart()
			r.store(int32(offset), offset, "a")
			if latest, err = r.listOffset(r.leader(), -1); err != nil || latest != offset+1 {
				t.Fatalf("latest offset %d, %v", latest, err)
			}
			return
		}
		if err != nil || latest != offset+1 {
			t.Fatalf("latest offset %d, %v; want %d", latest, err, offset+1)
		}
		r.restart(int(state.Replicas[0]), int(state.Replicas[1]))
	}
	t.Fatal("no new leader was ever behind")
}

func TestDuplicateIsKnownAfterFailoverAndRestart(t *testing.T) {
	r := newRig(t, smallSegments)
	values := r.fill(12)
	r.DropAcks(1)
	if _, err := r.dial(r.leader()).Request(r.ctx, produceRequest(-1, patience, batchOf(1, 12, "last"))); err == nil {
		t.Fatal("the acknowledgement arrived")
	}
	r.Kill(r.leader())
	r.settle()
	r.store(12, 12, "last")
	r.killAll()
	r.restart()
	r.store(8, 8, values[8])
	r.expectLog(append(values, "last")...)
	if stats := r.Stats(); stats != (brokertest.Stats{DuplicateBatches: 2, DuplicateRecords: 2, DroppedAcks: 1}) {
		t.Errorf("%+v", stats)
	}
}

func TestProducerIDsAreNeverReused(t *testing.T) {
	r := newRig(t)
	seen := map[int64]bool{}
	for range 3 {
		for i := range 6 {
			resp := ask[*kmsg.InitProducerIDResponse](r, i%3+1, kmsg.NewPtrInitProducerIDRequest())
			if resp.ErrorCode != 0 || seen[resp.ProducerID] {
				t.Fatalf("%+v after %v", resp, seen)
			}
			seen[resp.ProducerID] = true
		}
		r.PowerLoss()
		r.restart()
	}
}
