package broker_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/internal/wire"
)

func (r *rig) describeTransaction() kmsg.DescribeTransactionsResponseTransactionState {
	r.Helper()
	var state kmsg.DescribeTransactionsResponseTransactionState
	_ = r.whenLoaded(func() error {
		state = ask[*kmsg.DescribeTransactionsResponse](r, r.txnCoordinator(), &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{txnID}}).TransactionStates[0]
		return wire.Error(state.ErrorCode)
	})
	return state
}

func (r *rig) listedTransactions(req kmsg.ListTransactionsRequest) (found string) {
	r.Helper()
	_ = r.whenLoaded(func() error {
		resp := exactly[*kmsg.ListTransactionsResponse](r, r.txnCoordinator(), 2, &req)
		found = fmt.Sprint(resp.ErrorCode, resp.UnknownStateFilters)
		for _, s := range resp.TransactionStates {
			found += " " + s.TransactionalID + " " + s.TransactionState
		}
		return wire.Error(resp.ErrorCode)
	})
	return found
}

// writeMarker does what kafka-transactions does to abort.
func (r *rig) writeMarker(m kmsg.WriteTxnMarkersRequestMarker) error {
	r.Helper()
	m.Topics = []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic, Partitions: []int32{0}}}
	resp := exactly[*kmsg.WriteTxnMarkersResponse](r, r.leader(), 1, &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{m}})
	return wire.Error(resp.Markers[0].Topics[0].Partitions[0].ErrorCode)
}

func TestTransactionsAreListedAndDescribed(t *testing.T) {
	r := newRig(t)
	r.expect(wire.Error(r.describeTransaction().ErrorCode), kafka.TransactionalIDNotFound)
	x, before := r.transactor(false, patience), time.Now().UnixMilli()
	if d := r.describeTransaction(); d.State != "Empty" || d.StartTimestamp != -1 || d.ProducerID != x.id || int64(d.TimeoutMillis) != patience.Milliseconds() {
		t.Fatalf("%+v", d)
	}
	r.must(x.write("a"))
	if d := r.describeTransaction(); d.State != "Ongoing" || d.StartTimestamp < before || len(d.Topics) != 1 || d.Topics[0].Topic != topic {
		t.Fatalf("%+v", d)
	}
	const open, none, anyAge = "0 [] checkout Ongoing", "0 []", -1
	for _, c := range []struct {
		req  kmsg.ListTransactionsRequest
		want string
	}{
		{kmsg.ListTransactionsRequest{DurationFilterMillis: anyAge}, open},
		{kmsg.ListTransactionsRequest{DurationFilterMillis: time.Hour.Milliseconds()}, none},
		{kmsg.ListTransactionsRequest{DurationFilterMillis: anyAge, StateFilters: []string{"Ongoing"}, ProducerIDFilters: []int64{x.id}}, open},
		{kmsg.ListTransactionsRequest{DurationFilterMillis: anyAge, StateFilters: []string{"Empty", "ongoing"}}, "0 [ongoing]"},
		{kmsg.ListTransactionsRequest{DurationFilterMillis: anyAge, ProducerIDFilters: []int64{x.id - 1}}, none},
		{kmsg.ListTransactionsRequest{DurationFilterMillis: anyAge, TransactionalIDPattern: new("check|check.*")}, open},
		{kmsg.ListTransactionsRequest{DurationFilterMillis: anyAge, TransactionalIDPattern: new("check")}, none},
		{kmsg.ListTransactionsRequest{DurationFilterMillis: anyAge, TransactionalIDPattern: new("(")}, "128 []"},
	} {
		r.expectEqual(r.listedTransactions(c.req), c.want)
	}
	r.must(x.end(true))
	if d := r.describeTransaction(); d.State != "CompleteCommit" || d.ProducerEpoch != x.epoch || len(d.Topics) > 0 {
		t.Fatalf("%+v", d)
	}
}

func TestOperatorsAbortInOnePartitionEndsTheWholeTransaction(t *testing.T) {
	onBothProtocols(t, func(r *rig, x *transactor) {
		x.run("a", true)
		x.enroll()
		r.must(x.write("stuck"))
		x.commitOffset(5)
		abort := kmsg.WriteTxnMarkersRequestMarker{ProducerID: x.id, ProducerEpoch: x.epoch}
		commit, oldProducer, oldCoordinator := abort, abort, abort
		commit.Committed, oldProducer.ProducerEpoch, oldCoordinator.CoordinatorEpoch = true, x.epoch-1, -1
		r.expect(r.writeMarker(commit), kafka.ClusterAuthorizationFailed)
		r.expect(r.writeMarker(oldProducer), kafka.InvalidProducerEpoch)
		r.expect(r.writeMarker(oldCoordinator), kafka.TransactionCoordinatorFenced)
		r.expectStable(2)

		abort.CoordinatorEpoch = 1000
		r.must(r.whenLoaded(func() error { return r.writeMarker(abort) }))
		r.expectStable(4, 2)
		if x.end(true) == nil {
			r.Fatal("the rest of the transaction committed")
		}
		r.expectNoOffset()
		r.transactor(x.old, patience).run("b", true)
		r.expectStable(6, 2)
	})
}

// The coordinator may have decided to commit, and have marked other partitions.
func TestOperatorsAbortIsRefusedWhileTheCoordinatorIsOffline(t *testing.T) {
	r := newRig(t, func(c *broker.Config) { c.Nodes = 1 })
	x := r.transactor(false, patience)
	r.must(x.write("undecided"))
	r.must(r.Stop(1))
	for _, name := range r.files(1, "topics/"+controller.TransactionsTopic+"-*/*.log") {
		r.must(os.RemoveAll(name))
	}
	r.must(r.Restart())
	r.store(0, 1, "behind it")
	r.expect(r.whenLoaded(func() error {
		return r.writeMarker(kmsg.WriteTxnMarkersRequestMarker{ProducerID: x.id, ProducerEpoch: x.epoch})
	}), kafka.GroupCoordinatorNotAvailable)
	r.expectStable(0)
}

func TestOperatorAbortsATransactionThatNoCoordinatorKnows(t *testing.T) {
	r := newRig(t, func(c *broker.Config) { c.Nodes = 1 })
	x := r.transactor(false, patience)
	r.must(x.write("orphan"))
	r.must(r.Stop(1))
	for _, name := range r.files(1, "topics/"+controller.TransactionsTopic+"-*/*.log") {
		r.must(os.RemoveAll(name))
	}
	r.must(os.Remove(r.files(1, "checkpoint")[0]))
	r.restart()
	r.expect(wire.Error(r.describeTransaction().ErrorCode), kafka.TransactionalIDNotFound)
	r.store(0, 1, "behind it")
	r.expectStable(0)

	r.must(r.whenLoaded(func() error {
		return r.writeMarker(kmsg.WriteTxnMarkersRequestMarker{ProducerID: x.id, ProducerEpoch: x.epoch})
	}))
	r.expectStable(3, 0)
}
