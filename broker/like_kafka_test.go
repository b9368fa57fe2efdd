package broker_test

// These tests pin answers that Apache Kafka 4.1 gives, as integration/differential has seen them.

import (
	"io"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
)

func (r *rig) expectCode(code int16, want error) {
	r.Helper()
	r.expect(wire.Error(code), want)
}

func TestProduceIsRefusedAsByKafka(t *testing.T) {
	r := newRig(t)
	leader, follower, _ := r.roles()
	spoilt := func(node int, change func(b record.Batch)) error {
		b := batchOf(1, 0, "a")
		change(b)
		_, err := r.produce(node, produceRequest(-1, patience, b))
		return err
	}
	r.expect(spoilt(leader, func(b record.Batch) { b.Place(5, 0) }), kafka.InvalidRecord)
	r.expect(spoilt(follower, func(b record.Batch) { b.Place(5, 0) }), kafka.NotLeaderForPartition)
	r.expect(spoilt(leader, func(b record.Batch) { b[16] = 3 }), kafka.InvalidMessage) // the magic
	r.expect(spoilt(leader, func(b record.Batch) { b.SealTransactional(b.Stamp()) }), kafka.TransactionalIDAuthorizationFailed)

	r.must(spoilt(leader, func(b record.Batch) { b.SetAppendTime(1000) }))
	stored := ask[*kmsg.FetchResponse](r, leader, fetchRequest(0, anyEpoch)).Topics[0].Partitions[0].RecordBatches
	if record.Batch(stored).HasAppendTime() {
		t.Error("a producer's time passed for the broker's")
	}

	c := r.raw(leader)
	c.send(produceRequest(-1, patience, batchOf(1, 1, "b")), 2, 1)
	_, err := c.Read(make([]byte, 1))
	r.expect(err, io.EOF)
	r.expectLog("a")
}

func TestReadsAreAnsweredAsByKafka(t *testing.T) {
	r := newRig(t)
	locate := func(time int64) kmsg.ListOffsetsResponseTopicPartition {
		req := &kmsg.ListOffsetsRequest{IsolationLevel: 1, Topics: []kmsg.ListOffsetsRequestTopic{{
			Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: anyEpoch, Timestamp: time}},
		}}}
		return exactly[*kmsg.ListOffsetsResponse](r, r.leader(), 7, req).Topics[0].Partitions[0]
	}
	const earliest, newest = -2, -3
	if start := locate(earliest); start.Offset != 0 || start.LeaderEpoch < 0 {
		t.Errorf("the start of an empty log: %+v", start)
	}
	r.store(0, 0, "plain")
	x := r.transactor(false, patience)
	r.must(x.write("open"))
	r.must(x.write("newest"))
	if found := locate(newest); found.Offset != -1 {
		t.Errorf("the newest record is undecided, and yet: %+v", found)
	}

	req := fetchRequest(0, -2)
	_, _, err := r.fetch(r.leader(), req)
	r.must(err)
	req.Topics[0].Partitions[0].LastFetchedEpoch = 99
	r.expectCode(exactly[*kmsg.FetchResponse](r, r.leader(), 12, req).Topics[0].Partitions[0].ErrorCode, kafka.OffsetOutOfRange)
}

func TestTopicRequestsAreAnsweredAsByKafka(t *testing.T) {
	r := newRig(t)
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new(topic)}}, IncludeTopicAuthorizedOperations: true}
	known := exactly[*kmsg.MetadataResponse](r, 1, 12, req).Topics[0]
	if known.AuthorizedOperations != 3576 {
		t.Errorf("the operations are %b", known.AuthorizedOperations)
	}
	req.Topics[0] = kmsg.MetadataRequestTopic{TopicID: known.TopicID}
	r.expectCode(exactly[*kmsg.MetadataResponse](r, 1, 11, req).Topics[0].ErrorCode, kafka.InvalidRequest)

	for _, c := range []struct {
		topic, value string
		want         error
	}{
		{"", "1", kafka.InvalidRequest},
		{"no spaces", "1", kafka.InvalidTopic},
		{"missing", "soon", kafka.InvalidConfiguration},
		{"missing", "1", kafka.UnknownTopicOrPartition},
	} {
		alter := &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: c.topic, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: &c.value}},
		}}}
		r.expectCode(exactly[*kmsg.AlterConfigsResponse](r, 1, 2, alter).Resources[0].ErrorCode, c.want)
	}
	nameless := &kmsg.ApiVersionsRequest{ClientSoftwareVersion: "1"}
	r.expectCode(exactly[*kmsg.ApiVersionsResponse](r, 1, 3, nameless).ErrorCode, kafka.InvalidRequest)
}

func TestTransactionsAreAnsweredAsByKafka(t *testing.T) {
	r := newRig(t)
	x := r.transactor(true, patience)
	commit := func(version int16, partition int32) int16 {
		req := &kmsg.TxnOffsetCommitRequest{
			TransactionalID: txnID, Group: groupID, ProducerID: x.id, ProducerEpoch: x.epoch, Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: partition}}}},
		}
		return exactly[*kmsg.TxnOffsetCommitResponse](r, r.coordinator(), version, req).Topics[0].Partitions[0].ErrorCode
	}
	r.expect(x.write("unenrolled"), errAbortable)
	r.expectCode(commit(3, 0), kafka.InvalidTransactionState)
	r.expectCode(commit(4, 0), errAbortable)
	r.expectCode(commit(5, 9), kafka.UnknownTopicOrPartition)
	r.expect(x.end(true), kafka.InvalidTransactionState) // So none of those began a transaction.

	x.enroll()
	if next := r.transactor(true, patience); next.epoch != x.epoch+2 {
		t.Errorf("the abort and the takeover led from epoch %d to %d", x.epoch, next.epoch)
	}
	half := &kmsg.InitProducerIDRequest{ProducerID: x.id, ProducerEpoch: -1}
	r.expectCode(exactly[*kmsg.InitProducerIDResponse](r, 1, 4, half).ErrorCode, kafka.InvalidRequest)
}

func TestMarkersBearTheTopicsKindOfTime(t *testing.T) {
	r := newRig(t)
	r.changeSettings("message.timestamp.type=LogAppendTime")
	r.transactor(false, patience).run("a", true)
	marker := record.Batch(ask[*kmsg.FetchResponse](r, r.leader(), fetchRequest(1, anyEpoch)).Topics[0].Partitions[0].RecordBatches)
	if r.must(marker.Verify()); !marker.Control() || !marker.HasAppendTime() {
		t.Errorf("the marker is %x", marker)
	}
}

func TestGroupsAreAnsweredAsByKafka(t *testing.T) {
	r := newRig(t)
	member, generation := r.joinAlone()
	node := r.coordinator()
	for _, protocol := range []*string{nil, new("sticky")} {
		sync := &kmsg.SyncGroupRequest{Group: groupID, MemberID: member, Generation: generation, ProtocolType: new("consumer"), Protocol: protocol}
		r.expectCode(exactly[*kmsg.SyncGroupResponse](r, node, 5, sync).ErrorCode, kafka.InconsistentGroupProtocol)
	}
	join := func(member, protocol string) *kmsg.JoinGroupResponse {
		return exactly[*kmsg.JoinGroupResponse](r, node, 9, &kmsg.JoinGroupRequest{
			Group: groupID, MemberID: member, SessionTimeoutMillis: int32(time.Minute.Milliseconds()),
			ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: protocol}},
		})
	}
	r.expectCode(join(member, "sticky").ErrorCode, kafka.InconsistentGroupProtocol)

	wordy := &kmsg.OffsetCommitRequest{Group: groupID, MemberID: member, Generation: generation + 1, Topics: []kmsg.OffsetCommitRequestTopic{{
		Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Metadata: new(string(make([]byte, 4097)))}},
	}}}
	r.expectCode(exactly[*kmsg.OffsetCommitResponse](r, node, 8, wordy).Topics[0].Partitions[0].ErrorCode, kafka.IllegalGeneration)

	invited := &kmsg.LeaveGroupRequest{Group: groupID, MemberID: join("", "range").MemberID}
	r.expectCode(exactly[*kmsg.LeaveGroupResponse](r, node, 0, invited).ErrorCode, nil)
	beat := &kmsg.HeartbeatRequest{Group: groupID, MemberID: member, Generation: generation}
	r.expectCode(exactly[*kmsg.HeartbeatResponse](r, node, 4, beat).ErrorCode, kafka.RebalanceInProgress)
}
