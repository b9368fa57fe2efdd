package broker_test

import (
	"testing"

	"github.com/segmentio/kafka-go"
)

func TestAcksOneLosesAnAcknowledgedWriteInAFailover(t *testing.T) {
	r := newRig(t)
	old := r.leader()
	r.Isolate(old)
	_, err := r.produce(old, produceRequest(1, patience, batchOf(1, 0, "acknowledged by one")))
	r.must(err)
	_, err = r.produce(old, produceRequest(-1, patience, batchOf(2, 0, "refused by all")))
	r.expect(err, kafka.NotLeaderForPartition)

	r.store(0, 0, "next") // at its successor
	r.Heal()
	r.settle()
	r.expectReplicas("next")
}

// The first of two batches in flight goes astray, so that the second arrives before its retry.
func TestRetriesReorderOnlyWithoutSequenceNumbers(t *testing.T) {
	const nobody = -1
	deliver := func(r *rig, producerID int64, sequence int32, value string) error {
		_, err := r.produce(r.leader(), produceRequest(-1, patience, batchOf(producerID, sequence, value)))
		return err
	}
	t.Run("without", func(t *testing.T) {
		r := newRig(t)
		r.must(deliver(r, nobody, nobody, "paid"))
		r.must(deliver(r, nobody, nobody, "placed"))
		r.expectLog("paid", "placed")
	})
	t.Run("with", func(t *testing.T) {
		r := newRig(t)
		r.must(deliver(r, 1, 0, "opened"))
		r.expect(deliver(r, 1, 2, "paid"), kafka.OutOfOrderSequenceNumber)
		r.must(deliver(r, 1, 1, "placed"))
		r.must(deliver(r, 1, 2, "paid"))
		r.must(deliver(r, 1, 1, "placed")) // once more, as after a lost reply
		r.expectLog("opened", "placed", "paid")
	})
}
