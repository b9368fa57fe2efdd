package broker_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/internal/wire"
)

func TestTransactionIsNeitherCompleteNorStableUntilItsMarkerHasReplicated(t *testing.T) {
	r := newRigWith(t, 5, patientNodes, func(c *broker.Config) { c.Nodes = 5 })
	state, err := r.Partition(r.ctx, controller.TransactionsTopic, int(controller.ShardOf(txnID)))
	r.must(err)
	// This follower of the topic has no part in the coordinator's log.
	outsider := 1
	for slices.Contains(state.Replicas, outsider) || outsider == r.leader() {
		outsider++
	}
	x, leader, coordinator := r.transactor(false, patience), r.leader(), r.txnCoordinator()
	r.must(x.write("a"))

	r.Isolate(outsider)
	ending := r.raw(coordinator)
	ending.send(&kmsg.EndTxnRequest{TransactionalID: txnID, ProducerID: x.id, ProducerEpoch: x.epoch, Commit: true}, 5, 1)
	r.until(func() bool { return len(r.onDisk(leader)) == 2 })
	req := fetchRequest(0, anyEpoch)
	req.IsolationLevel = 1
	if got := ask[*kmsg.FetchResponse](r, leader, req).Topics[0].Partitions[0]; got.HighWatermark != 1 || got.LastStableOffset != 0 || len(got.RecordBatches) > 0 {
		t.Errorf("a reader gets %+v", got)
	}
	described := ask[*kmsg.DescribeTransactionsResponse](r, coordinator, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{txnID}})
	if got := described.TransactionStates[0].State; got != "PrepareCommit" {
		t.Errorf("the transaction is in state %s", got)
	}

	r.Heal()
	ended := &kmsg.EndTxnResponse{Version: 5}
	ending.receive(ended, 1)
	r.must(wire.Error(ended.ErrorCode))
	r.expectStable(2)
}
