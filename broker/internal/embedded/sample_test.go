package embedded_test

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/quorum"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
)

// The samples hold this state, so it can be added to only for those that are made later.
const (
	payments, stock, gone = "payments", "stock", "gone"
	// Of an idempotent producer's batches, the first are deleted, and then come an aborted, a committed and an open transaction.
	idempotent, batches, deleted = 7, 6, 4
	updates                      = 12
)

func (r *rig) leaderOf(topic string) int32 {
	partitions := r.settle().Topics[topic].Partitions
	return partitions[int(controller.ShardOf(coordinated))%len(partitions)].Leader
}

// write sends a record of which three fill a segment.
func (r *rig) write(topic string, stamp record.Stamp, value string) (offset int64) {
	r.Helper()
	var b record.Builder
	b.Add(&record.Record{Timestamp: time.Now().UnixMilli(), Key: []byte("key"), Value: fmt.Appendf(nil, "%-250s", value)})
	batch, req := b.Finish(stamp), produce(topic, -1, "")
	if stamp.ProducerID >= 0 && stamp.ProducerID != idempotent {
		batch.SealTransactional(stamp)
		req.TransactionID = new(coordinated)
	}
	req.Topics[0].Partitions[0].Records = batch
	answer := ask[*kmsg.ProduceResponse](r, r.leaderOf(topic), 12, req).Topics[0].Partitions[0]
	r.must(wire.Error(answer.ErrorCode))
	return answer.BaseOffset
}

func (r *rig) endTransaction(stamp record.Stamp, commit bool) record.Stamp {
	req := &kmsg.EndTxnRequest{TransactionalID: coordinated, ProducerID: stamp.ProducerID, ProducerEpoch: stamp.Epoch, Commit: commit}
	resp := ask[*kmsg.EndTxnResponse](r, r.leaderOf(controller.TransactionsTopic), 5, req)
	r.must(wire.Error(resp.ErrorCode))
	return record.Stamp{ProducerID: resp.ProducerID, Epoch: resp.ProducerEpoch}
}

func (r *rig) restart(id int32) {
	r.HandOver(id)
	r.must(r.Stop([]int32{id}, nil))
	r.boot(id)
	r.settle()
}

func (r *rig) makeSampleTopics() {
	r.SnapshotEntries = 0
	r.restart(3) // which keeps the commands from here on, where another has a snapshot
	for name, policy := range map[string]string{payments: "delete", stock: "compact", gone: "delete"} {
		req := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: 1, ReplicationFactor: 3, Configs: []kmsg.CreateTopicsRequestTopicConfig{
			{Name: "segment.bytes", Value: new("1024")}, {Name: "cleanup.policy", Value: &policy},
		}}}}
		r.must(wire.Error(ask[*kmsg.CreateTopicsResponse](r, 1, 7, req).Topics[0].ErrorCode))
	}
	grow := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: 2}}}
	alter := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: payments, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "retention.bytes", Value: new("99999")}}},
	}}
	r.must(
		wire.Error(ask[*kmsg.CreatePartitionsResponse](r, 1, 3, grow).Topics[0].ErrorCode),
		wire.Error(ask[*kmsg.IncrementalAlterConfigsResponse](r, 1, 1, alter).Resources[0].ErrorCode),
		wire.Error(ask[*kmsg.DeleteTopicsResponse](r, 1, 5, &kmsg.DeleteTopicsRequest{TopicNames: []string{gone}}).Topics[0].ErrorCode),
	)
	r.await(func(view *quorum.View) bool {
		return view.Topics[payments] != nil && view.Topics[stock] != nil && view.Topics[gone] == nil
	})
}

func (r *rig) makeSampleState() {
	r.makeSampleTopics()
	for i := range int32(batches) {
		if r.write(payments, record.Stamp{ProducerID: idempotent, Sequence: i}, fmt.Sprint(i)); i == 1 {
			r.restart(r.leaderOf(payments))
		}
	}
	trim := &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: payments, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: deleted}}}}}
	r.must(wire.Error(ask[*kmsg.DeleteRecordsResponse](r, r.leaderOf(payments), 2, trim).Topics[0].Partitions[0].ErrorCode))
	for i := range updates {
		r.write(stock, record.NoStamp(), fmt.Sprint(i))
	}
	time.Sleep(30 * time.Second) // of simulated time, for compaction

	begin := kmsg.NewPtrInitProducerIDRequest()
	begin.TransactionalID, begin.TransactionTimeoutMillis = new(coordinated), int32((10 * time.Minute).Milliseconds())
	given := ask[*kmsg.InitProducerIDResponse](r, r.leaderOf(controller.TransactionsTopic), 4, begin)
	r.must(wire.Error(given.ErrorCode))
	stamp := record.Stamp{ProducerID: given.ProducerID, Epoch: given.ProducerEpoch}
	for _, outcome := range []string{"aborted", "committed"} {
		r.write(payments, stamp, outcome)
		stamp = r.endTransaction(stamp, outcome == "committed")
	}
	r.write(payments, stamp, "open")

	coordinator := r.leaderOf(controller.OffsetsTopic)
	sync := r.joinForSync(coordinator)
	sync.GroupAssignment = []kmsg.SyncGroupRequestGroupAssignment{{MemberID: sync.MemberID, MemberAssignment: []byte("its share")}}
	r.must(wire.Error(ask[*kmsg.SyncGroupResponse](r, coordinator, 3, sync).ErrorCode))
	commit := &kmsg.OffsetCommitRequest{Group: coordinated, Generation: sync.Generation, MemberID: sync.MemberID, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: payments, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: batches, LeaderEpoch: 1, Metadata: new("note")}}},
	}}
	r.must(wire.Error(ask[*kmsg.OffsetCommitResponse](r, coordinator, 7, commit).Topics[0].Partitions[0].ErrorCode))
}

// readUpTo returns what a new group gets of a topic.
func (r *rig) readUpTo(topic, last string) (values []string) {
	c, err := consumer.New(consumer.Config{
		Brokers: r.Addrs(), Dialer: &kafka.Dialer{DialFunc: r.client.Dial}, GroupID: topic, Topics: []string{topic}, Logger: slog.New(slog.DiscardHandler),
	})
	r.must(err)
	defer func() { r.must(c.Close()) }()
	for !slices.Contains(values, last) {
		m, err := c.Fetch(r.ctx)
		r.must(err)
		values = append(values, strings.TrimSpace(string(m.Value)))
	}
	return values
}

func (r *rig) expectSampleState() {
	expect := func(what, want string, got ...string) {
		if r.Helper(); strings.Join(got, " ") != want {
			r.Errorf("%s: got %q, want %q", what, got, want)
		}
	}
	r.settle()
	time.Sleep(time.Second) // in which the coordinators load
	for _, id := range r.IDs() {
		topics := r.Node(id).View().Topics
		expect("topics", "5 2", fmt.Sprint(len(topics), len(topics[topic].Partitions)))
		expect("settings", "true 1024 2 99999", fmt.Sprint(topics[stock].Compact, *topics[payments].SegmentBytes, topics[payments].MinISR), topics[payments].Given["retention.bytes"])
	}
	expect("the retry of a deleted batch", "1", fmt.Sprint(r.write(payments, record.Stamp{ProducerID: idempotent, Sequence: 1}, "1")))
	epochs := &kmsg.OffsetForLeaderEpochRequest{Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
		{Topic: payments, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}}},
	}}
	expect("the end of the first epoch", "2", fmt.Sprint(ask[*kmsg.OffsetForLeaderEpochResponse](r, r.leaderOf(payments), 4, epochs).Topics[0].Partitions[0].EndOffset))

	coordinator := r.leaderOf(controller.OffsetsTopic)
	offsets := &kmsg.OffsetFetchRequest{Group: coordinated, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: payments, Partitions: []int32{0}}}}
	offset := ask[*kmsg.OffsetFetchResponse](r, coordinator, 7, offsets).Topics[0].Partitions[0]
	expect("the group's offset", "6 1 note", fmt.Sprint(offset.Offset, offset.LeaderEpoch), *offset.Metadata)
	member := ask[*kmsg.DescribeGroupsResponse](r, coordinator, 5, &kmsg.DescribeGroupsRequest{Groups: []string{coordinated}}).Groups[0].Members[0]
	expect("its member", "one its share", *member.InstanceID, string(member.MemberAssignment))

	describe := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{coordinated}}
	open := ask[*kmsg.DescribeTransactionsResponse](r, r.leaderOf(controller.TransactionsTopic), 0, describe).TransactionStates[0]
	expect("the last transaction", "Ongoing", open.State)
	r.endTransaction(record.Stamp{ProducerID: open.ProducerID, Epoch: open.ProducerEpoch}, true)
	expect(payments, "4 5 committed open", r.readUpTo(payments, "open")...)
	if got := r.readUpTo(stock, fmt.Sprint(updates-1)); len(got) > updates/2 {
		r.Errorf("the compacted topic has %q", got)
	}
}
