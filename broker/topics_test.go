package broker_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/producer"
)

func (r *rig) lookUpTopic(name string, version int16, create bool) kmsg.MetadataResponseTopic {
	r.Helper()
	req := &kmsg.MetadataRequest{AllowAutoTopicCreation: create, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
	return exactly[*kmsg.MetadataResponse](r, 2, version, req).Topics[0]
}

func TestTopicIsCreatedOnlyForAClientThatAsks(t *testing.T) {
	r := newRig(t)
	p, err := producer.New(producer.Config{Brokers: r.Addrs()})
	r.must(err)
	r.expect(p.Send(r.ctx, kafka.Message{Topic: "misspelt"}), kafka.UnknownTopicOrPartition)
	r.must(p.Close())
	r.expect(wire.Error(r.lookUpTopic("misspelt", 12, false).ErrorCode), kafka.UnknownTopicOrPartition)
	r.expect(wire.Error(r.lookUpTopic("a b", 12, true).ErrorCode), kafka.InvalidTopic)
	for name, version := range map[string]int16{"asked": 12, "old-client": 1} {
		r.expect(wire.Error(r.lookUpTopic(name, version, true).ErrorCode), kafka.UnknownTopicOrPartition) // as in Kafka
		made := r.lookUpTopic(name, 12, false)
		if r.must(wire.Error(made.ErrorCode)); len(made.Partitions) != 1 || len(made.Partitions[0].Replicas) != 3 {
			t.Errorf("%s has %+v", *made.Topic, made.Partitions)
		}
	}
}

func TestReplicasGoWhereTheyAreAssigned(t *testing.T) {
	r := newRig(t)
	create := func(assignment ...[]int32) error {
		want := kmsg.CreateTopicsRequestTopic{Topic: "placed", NumPartitions: -1, ReplicationFactor: -1}
		for i, nodes := range assignment {
			want.ReplicaAssignment = append(want.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: nodes})
		}
		return wire.Error(ask[*kmsg.CreateTopicsResponse](r, 1, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{want}}).Topics[0].ErrorCode)
	}
	grow := func(total int32, nodes ...int32) error {
		want := kmsg.CreatePartitionsRequestTopic{Topic: "placed", Count: total, Assignment: []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: nodes}}}
		return wire.Error(exactly[*kmsg.CreatePartitionsResponse](r, 3, 3, &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{want}}).Topics[0].ErrorCode)
	}
	for _, bad := range [][][]int32{{{}}, {{1, 1}}, {{4}}, {{1}, {2, 3}}} {
		r.expect(create(bad...), kafka.InvalidReplicaAssignment)
	}
	r.must(create([]int32{3, 1}, []int32{3, 2}))
	r.expect(grow(3, 1), kafka.InvalidReplicaAssignment)
	r.expect(grow(4, 1, 2), kafka.InvalidReplicaAssignment)
	r.must(grow(3, 2, 1))

	var pages []string
	req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 2, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: "placed"}}}
	for more := true; more; more = req.Cursor != nil {
		resp, page := exactly[*kmsg.DescribeTopicPartitionsResponse](r, 2, 0, req), ""
		for _, p := range resp.Topics[0].Partitions {
			page += fmt.Sprint(p.Partition, p.Replicas)
		}
		pages, req.Cursor = append(pages, page), (*kmsg.DescribeTopicPartitionsRequestCursor)(resp.NextCursor)
	}
	if !slices.Equal(pages, []string{"0 [3 1]1 [3 2]", "2 [2 1]"}) {
		t.Errorf("got %q", pages)
	}
}

func TestProducersAndSizesAreDescribed(t *testing.T) {
	r := newRig(t)
	r.store(0, 0, "a")
	r.store(1, 1, "b", "c")
	req := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: topic, Partitions: []int32{0, 1}}}}
	answers := exactly[*kmsg.DescribeProducersResponse](r, r.leader(), 0, req).Topics[0].Partitions
	r.expect(wire.Error(answers[1].ErrorCode), kafka.UnknownTopicOrPartition)
	if got := answers[0].ActiveProducers; len(got) != 1 || got[0].ProducerID != 1 || got[0].LastSequence != 2 || got[0].LastTimestamp != 1001 || got[0].CurrentTxnStartOffset != -1 {
		t.Errorf("got %+v", got)
	}
	dirs := &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: topic, Partitions: []int32{0}}}}
	got := exactly[*kmsg.DescribeLogDirsResponse](r, 1, 4, dirs).Dirs[0].Topics
	if size := len(batchOf(1, 0, "a")) + len(batchOf(1, 1, "b", "c")); len(got) != 1 || got[0].Partitions[0].Size != int64(size) {
		t.Errorf("got %+v, want %d bytes", got, size)
	}
}

func TestRecordsAreFoundByTimeOutOfOrderAndCompressed(t *testing.T) {
	r := newRig(t, smallSegments)
	for i, times := range [][]int64{{50, 90, 10}, {20, 60, 30}, {40, 80, 80}, {5, 70, 6}} {
		var b record.Builder
		for _, timestamp := range times {
			b.Add(&record.Record{Timestamp: timestamp, Value: make([]byte, 500)})
		}
		packed, err := b.Unsealed().Pack(kafka.Compression(i+1), nil)
		r.must(err)
		packed.Seal(record.NoStamp())
		_, err = r.produce(r.leader(), produceRequest(-1, patience, packed))
		r.must(err)
	}
	expect := func(offsets map[int64]int64) {
		t.Helper()
		for timestamp, want := range offsets {
			if got, err := r.listOffset(r.leader(), timestamp); err != nil || got != want {
				t.Errorf("at %d: offset %d, %v; want %d", timestamp, got, err, want)
			}
		}
	}
	expect(map[int64]int64{0: 0, 51: 1, 91: -1, -3: 1})
	_, err := r.deleteRecords(2)
	r.must(err)
	expect(map[int64]int64{0: 2, 51: 4, 61: 7, 81: -1, -3: 7})
}

func TestPartitionsCanOnlyBeAdded(t *testing.T) {
	r := newRig(t)
	r.store(0, 0, "a")
	for i, want := range []error{nil, kafka.InvalidPartitionNumber} {
		req := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: 3}}}
		r.expect(wire.Error(exactly[*kmsg.CreatePartitionsResponse](r, i+1, 3, req).Topics[0].ErrorCode), want)
	}
	r.settle()
	leader, err := r.Leader(r.ctx, topic, 2)
	r.must(err)
	req := produceRequest(-1, patience, batchOf(1, 0, "b"))
	req.Topics[0].Partitions[0].Partition = 2
	_, err = r.produce(leader, req)
	r.must(err)
	r.expectLog("a")
}
