package broker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/internal/wire"
)

const wideTopic = "wide"

// widen creates a topic, and returns three of its partitions that node 1 leads and then one that it does not.
func (r *rig) widen() []int32 {
	r.Helper()
	r.must(r.CreateTopic(r.ctx, wideTopic, 9))
	var led, others []int32
	for p := range int32(9) {
		leader, err := r.Leader(r.ctx, wideTopic, int(p))
		if r.must(err); leader == 1 {
			led = append(led, p)
		} else {
			others = append(others, p)
		}
	}
	return append(led[:3], others[0])
}

// writeAll sends node 1 one request with a batch for each partition.
func (x *transactor) writeAll(partitions []int32, want ...error) {
	x.Helper()
	req := produceRequest(-1, patience, nil)
	req.TransactionID, req.Topics = new(txnID), []kmsg.ProduceRequestTopic{{Topic: wideTopic}}
	for _, p := range partitions {
		b := batchOf(x.id, 0, "order")
		stamp := b.Stamp()
		stamp.Epoch = x.epoch
		b.SealTransactional(stamp)
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: p, Records: b})
	}
	results := exactly[*kmsg.ProduceResponse](x.rig, 1, x.version(11, 12), req).Topics[0].Partitions
	for i := range want {
		x.expect(wire.Error(results[i].ErrorCode), want[i])
	}
}

func (r *rig) highWatermarks(topic string, partitions ...int32) (ends []int64) {
	r.Helper()
	for _, p := range partitions {
		state, err := r.Partition(r.ctx, topic, int(p))
		r.must(err)
		ends = append(ends, state.HighWatermark)
	}
	return ends
}

func TestPartitionsOfOneRequestAreEnrolledByOneWriteAndAllGetMarkers(t *testing.T) {
	r := newRig(t, patientNodes)
	partitions, x := r.widen(), r.transactor(false, time.Minute)
	writes := func() int64 { return r.highWatermarks(controller.TransactionsTopic, controller.ShardOf(txnID))[0] }
	before := writes()
	x.writeAll(partitions, nil, nil, nil, kafka.NotLeaderForPartition)
	if got := writes() - before; got != 1 {
		t.Errorf("the coordinator wrote %d records, want 1", got)
	}
	r.must(x.end(true))
	r.until(func() bool { return slices.Equal(r.highWatermarks(wideTopic, partitions...), []int64{2, 2, 2, 0}) })

	r.transactor(false, time.Minute)
	x.writeAll(partitions, kafka.InvalidProducerEpoch, kafka.InvalidProducerEpoch, kafka.InvalidProducerEpoch)
}

func TestOldClientIsRefusedOnlyThePartitionsOfARequestThatItDidNotAdd(t *testing.T) {
	r := newRig(t, patientNodes)
	partitions, x := r.widen(), r.transactor(true, time.Minute)
	req := &kmsg.AddPartitionsToTxnRequest{TransactionalID: txnID, ProducerID: x.id, ProducerEpoch: x.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: wideTopic, Partitions: partitions[1:2]}}}
	r.must(wire.Error(exactly[*kmsg.AddPartitionsToTxnResponse](r, r.txnCoordinator(), 3, req).Topics[0].Partitions[0].ErrorCode))
	x.writeAll(partitions, errAbortable, nil, errAbortable)
}
