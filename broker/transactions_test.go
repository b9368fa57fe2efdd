package broker_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/internal/wire"
)

const (
	txnID        = "checkout"
	errAbortable = kafka.Error(120)
)

// transactor is a transactional producer, of the protocol before KIP-890 if old.
type transactor struct {
	*rig
	old      bool
	id       int64
	epoch    int16
	sequence int32
}

// exactly asks at the version that req carries.
func exactly[R kmsg.Response](r *rig, node int, version int16, req kmsg.Request) R {
	r.Helper()
	c := r.raw(node)
	c.send(req, version, 1)
	resp := req.ResponseKind()
	c.receive(resp, 1)
	return resp.(R)
}

func (r *rig) txnCoordinator() int {
	r.Helper()
	node, err := r.TransactionCoordinator(r.ctx, txnID)
	r.must(err)
	return node
}

func (r *rig) transactor(old bool, timeout time.Duration) *transactor {
	r.Helper()
	x := &transactor{rig: r, old: old}
	r.must(r.whenLoaded(func() error {
		req := kmsg.NewPtrInitProducerIDRequest()
		req.TransactionalID, req.TransactionTimeoutMillis = new(txnID), int32(timeout.Milliseconds())
		resp := exactly[*kmsg.InitProducerIDResponse](r, r.txnCoordinator(), 4, req)
		x.id, x.epoch = resp.ProducerID, resp.ProducerEpoch
		return wire.Error(resp.ErrorCode)
	}))
	return x
}

func (x *transactor) version(old, current int16) int16 {
	if x.old {
		return old
	}
	return current
}

func (x *transactor) enroll() {
	x.Helper()
	if x.old {
		req := &kmsg.AddPartitionsToTxnRequest{TransactionalID: txnID, ProducerID: x.id, ProducerEpoch: x.epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: []int32{0}}}}
		x.must(wire.Error(exactly[*kmsg.AddPartitionsToTxnResponse](x.rig, x.txnCoordinator(), 3, req).Topics[0].Partitions[0].ErrorCode))
	}
}

func (x *transactor) write(value string) error {
	x.Helper()
	b := batchOf(x.id, x.sequence, value)
	stamp := b.Stamp()
	stamp.Epoch = x.epoch
	b.SealTransactional(stamp)
	req := produceRequest(-1, patience, b)
	req.TransactionID = new(txnID)
	err := wire.Error(exactly[*kmsg.ProduceResponse](x.rig, x.leader(), x.version(11, 12), req).Topics[0].Partitions[0].ErrorCode)
	if err == nil {
		x.sequence++
	}
	return err
}

func (x *transactor) end(commit bool) error {
	x.Helper()
	return x.whenLoaded(func() error {
		req := &kmsg.EndTxnRequest{TransactionalID: txnID, ProducerID: x.id, ProducerEpoch: x.epoch, Commit: commit}
		resp := exactly[*kmsg.EndTxnResponse](x.rig, x.txnCoordinator(), x.version(3, 5), req)
		if resp.ErrorCode == 0 && !x.old {
			x.id, x.epoch, x.sequence = resp.ProducerID, resp.ProducerEpoch, 0
		}
		return wire.Error(resp.ErrorCode)
	})
}

func (x *transactor) run(value string, commit bool) {
	x.Helper()
	x.enroll()
	x.must(x.write(value))
	x.must(x.end(commit))
}

func (x *transactor) commitOffset(offset int64) {
	x.Helper()
	if x.old {
		req := &kmsg.AddOffsetsToTxnRequest{TransactionalID: txnID, ProducerID: x.id, ProducerEpoch: x.epoch, Group: groupID}
		x.must(wire.Error(exactly[*kmsg.AddOffsetsToTxnResponse](x.rig, x.txnCoordinator(), 3, req).ErrorCode))
	}
	req := &kmsg.TxnOffsetCommitRequest{TransactionalID: txnID, Group: groupID, ProducerID: x.id, ProducerEpoch: x.epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: 7, Metadata: new("note")}}}}}
	x.must(wire.Error(exactly[*kmsg.TxnOffsetCommitResponse](x.rig, x.coordinator(), x.version(3, 5), req).Topics[0].Partitions[0].ErrorCode))
}

// expectStable waits for the last stable offset to be stable, and checks where the aborted transactions begin.
func (r *rig) expectStable(stable int64, aborted ...int64) {
	r.Helper()
	fetch := func(from int64) kmsg.FetchResponseTopicPartition {
		req := fetchRequest(from, anyEpoch)
		req.IsolationLevel, req.MinBytes, req.MaxWaitMillis = 1, int32(min(stable, 1)), int32(patience.Milliseconds())
		return ask[*kmsg.FetchResponse](r, r.leader(), req).Topics[0].Partitions[0]
	}
	for fetch(0).LastStableOffset < stable {
		r.must(r.ctx.Err())
	}
	got := fetch(0)
	var firsts []int64
	for _, t := range got.AbortedTransactions {
		firsts = append(firsts, t.FirstOffset)
	}
	if records := r.values(got.RecordBatches); got.LastStableOffset != stable || int64(len(records)) != stable || !slices.Equal(firsts, aborted) {
		r.Fatalf("%d records, stable to %d, aborted from %v; want %d and %v", len(records), got.LastStableOffset, firsts, stable, aborted)
	}
}

func onBothProtocols(t *testing.T, test func(r *rig, x *transactor), adjust ...func(*broker.Config)) {
	for name, old := range map[string]bool{"with the epoch bump": false, "without": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, adjust...)
			test(r, r.transactor(old, patience))
		})
	}
}

func TestReadCommittedStopsAtOpenTransactionsAndLearnsOfAbortedOnes(t *testing.T) {
	onBothProtocols(t, func(r *rig, x *transactor) {
		x.run("a", true)
		x.run("b", false)
		x.enroll()
		r.must(x.write("c"))
		r.store(0, 5, "outside")
		r.expectStable(4, 2)
		r.PowerLoss()
		r.restart()
		r.expectStable(4, 2)
		r.must(x.end(true))
		r.expectStable(7, 2)
	}, brokertest.Durable)
}

func TestNewProducerFencesTheOldAndAbortsItsTransaction(t *testing.T) {
	onBothProtocols(t, func(r *rig, x *transactor) {
		x.enroll()
		r.must(x.write("zombie"))
		successor := r.transactor(x.old, patience)
		r.expectStable(2, 0)
		r.expect(x.write("zombie"), kafka.InvalidProducerEpoch)
		r.expect(x.end(true), kafka.ProducerFenced)
		successor.run("a", true)
		r.expectStable(4, 0)
	})
}

func TestDelayedWriteOpensNoTransaction(t *testing.T) {
	onBothProtocols(t, func(r *rig, x *transactor) {
		x.enroll()
		r.must(x.write("a"))
		delayed := *x
		r.must(x.end(false))
		if err := delayed.write("late"); !errors.Is(err, kafka.InvalidTransactionState) && !errors.Is(err, kafka.InvalidProducerEpoch) && !errors.Is(err, errAbortable) {
			r.Fatal(err)
		}
		r.store(0, 2, "outside")
		r.expectStable(3, 0)
	})
}

func TestTransactionThatTimesOutIsAborted(t *testing.T) {
	r := newRig(t)
	x := r.transactor(false, 500*time.Millisecond)
	r.must(x.write("a"))
	r.expectStable(2, 0)
	r.expect(x.end(true), kafka.InvalidTransactionState)
}

func TestNewCoordinatorFinishesWhatWasDecided(t *testing.T) {
	r := newRig(t, brokertest.Durable)
	x := r.transactor(false, patience)
	r.must(x.write("a"))
	for node := range 3 {
		r.FailDisk(node+1, brokertest.DiskWrite, orderLogs, errors.New("no room for the marker"))
	}
	r.raw(r.txnCoordinator()).send(&kmsg.EndTxnRequest{TransactionalID: txnID, ProducerID: x.id, ProducerEpoch: x.epoch, Commit: true}, 5, 1)
	r.until(func() bool { return r.Stats().DiskErrors > 0 })
	r.PowerLoss()
	r.mendDisks()
	r.restart()
	r.expectStable(2)
	r.must(x.end(true))
}

func TestOffsetsInATransactionShowOnlyAfterItsMarker(t *testing.T) {
	onBothProtocols(t, func(r *rig, x *transactor) {
		r.must(r.commit(r.coordinator(), "", -1, 1))
		x.commitOffset(2)
		r.expectCommitted(1)
		req := &kmsg.OffsetFetchRequest{Group: groupID, RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}}}
		r.expect(wire.Error(ask[*kmsg.OffsetFetchResponse](r, r.coordinator(), req).Topics[0].Partitions[0].ErrorCode), kafka.UnstableOffsetCommit)
		r.must(x.end(false))
		r.expectCommitted(1)

		x.commitOffset(3)
		r.Kill(r.coordinator())
		r.restart()
		r.must(x.end(true))
		r.expectCommitted(3)
	})
}
