package broker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
)

func (r *rig) deleteTopic(name string) error {
	r.Helper()
	return wire.Error(exactly[*kmsg.DeleteTopicsResponse](r, r.coordinator(), 4, &kmsg.DeleteTopicsRequest{TopicNames: []string{name}}).Topics[0].ErrorCode)
}

// recreate makes the topic anew, with settings such as "retention.ms=1".
func (r *rig) recreate(settings ...string) {
	r.Helper()
	r.must(r.deleteTopic(topic))
	want := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: 1, ReplicationFactor: -1}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		want.Configs = append(want.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	r.must(wire.Error(ask[*kmsg.CreateTopicsResponse](r, r.coordinator(), &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{want}}).Topics[0].ErrorCode))
	r.settle()
}

func (r *rig) deleteRecords(offset int64) (int64, error) {
	r.Helper()
	req := &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}}}}
	p := exactly[*kmsg.DeleteRecordsResponse](r, r.leader(), 2, req).Topics[0].Partitions[0]
	return p.LowWatermark, wire.Error(p.ErrorCode)
}

func (r *rig) earliest() int64 {
	r.Helper()
	offset, err := r.listOffset(r.leader(), -2)
	r.must(err)
	return offset
}

func TestDeletedTopicTakesItsDataAndOffsetsAlong(t *testing.T) {
	r := newRig(t)
	r.fill(3)
	r.must(r.commit(r.coordinator(), "", -1, 3))
	absent := r.coordinator()%3 + 1
	r.Kill(absent)
	r.settle()
	r.recreate()
	if got, err := r.committed(r.coordinator()); err != nil || got.Offset != -1 {
		t.Errorf("the new topic has the offset %d, %v", got.Offset, err)
	}
	r.store(0, 0, "new")
	r.restart()
	for node := range 3 {
		r.until(func() bool { return len(r.files(node+1, orderLogs+"*")) == 1 })
	}
	r.expectReplicas("new")
	r.expect(r.deleteTopic("__consumer_offsets"), kafka.InvalidTopic)
	r.expect(r.deleteTopic("misspelt"), kafka.UnknownTopicOrPartition)
}

func TestDeletedRecordsStayDeletedAndTheirProducerIsRemembered(t *testing.T) {
	r := newRig(t, brokertest.Durable, smallSegments)
	leader, other, behind := r.roles()
	r.Kill(behind)
	r.settle()
	values := r.fill(10)
	_, err := r.deleteRecords(11)
	r.expect(err, kafka.OffsetOutOfRange)
	if start, err := r.deleteRecords(9); err != nil || start != 9 {
		t.Fatalf("start %d, %v", start, err)
	}
	r.PowerLoss(leader)
	r.restart(behind) // which finds nothing of what it lacks
	r.restart()
	for _, node := range []int{other, leader} {
		if r.leader() == node {
			r.Kill(node)
			r.restart()
		}
		_, _, err = r.fetch(r.leader(), fetchRequest(8, anyEpoch))
		r.expect(err, kafka.OffsetOutOfRange)
		r.store(6, 6, values[6])
	}
	r.expectReplicas(values[8:]...)
}

func TestRetentionDropsOldSegments(t *testing.T) {
	for setting, want := range map[string]int64{"retention.ms=60000": 10, "retention.bytes=1000": 4} {
		t.Run(setting, func(t *testing.T) {
			r := newRig(t)
			r.recreate(setting, "segment.bytes=1092")
			r.fill(10) // with times in 1970
			r.until(func() bool { return r.earliest() == want })
			var b record.Builder
			b.Add(&record.Record{Timestamp: time.Now().Add(time.Hour).UnixMilli(), Value: []byte("new")})
			if offset, err := r.produce(r.leader(), produceRequest(-1, patience, b.Finish(record.Stamp{ProducerID: 1, Sequence: 10}))); err != nil || offset != 10 {
				t.Errorf("stored at %d, %v", offset, err)
			}
		})
	}
}

func TestCompactedTopicKeepsTheLastOfEachKey(t *testing.T) {
	r := newRig(t)
	r.recreate("cleanup.policy=compact", "segment.bytes=1024")
	_, err := r.produce(r.leader(), produceRequest(-1, patience, batchOf(1, 0, "no key")))
	r.expect(err, kafka.InvalidRecord)
	_, _, behind := r.roles()
	for i := range 101 {
		if i == 10 {
			r.Kill(behind)
			r.settle()
		}
		var b record.Builder
		b.Add(&record.Record{Key: fmt.Append(nil, min(i, 1)), Value: fmt.Appendf(nil, "%d %1000s", i, "")})
		_, err := r.produce(r.leader(), produceRequest(-1, patience, b.Finish(record.NoStamp())))
		r.must(err)
	}
	r.until(func() bool { return len(r.files(r.leader(), orderLogs+"*/*.log")) <= 6 })
	r.restart()

	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: r.Addrs(), Topic: topic, MaxWait: 50 * time.Millisecond})
	defer func() { r.must(reader.Close()) }()
	var offsets []int64
	for !slices.Contains(offsets, 100) {
		m, err := reader.ReadMessage(r.ctx)
		r.must(err)
		offsets = append(offsets, m.Offset)
	}
	if offsets[0] != 0 || len(offsets) > 6 {
		t.Errorf("kafka-go reads offsets %v", offsets)
	}
	_, err = r.deleteRecords(1)
	r.expect(err, kafka.PolicyViolation)
}

func (r *rig) put(producerID int64, key string, value []byte) {
	r.Helper()
	var b record.Builder
	b.Add(&record.Record{Key: []byte(key), Value: value})
	_, err := r.produce(r.leader(), produceRequest(-1, patience, b.Finish(record.Stamp{ProducerID: producerID})))
	r.must(err)
}

func TestKafkaGoNeverMeetsABatchWithoutRecords(t *testing.T) {
	r := newRig(t)
	r.recreate("cleanup.policy=compact", "segment.bytes=1024")
	// A segment ends in an overwritten record, and producers that are remembered have lost theirs.
	for i, key := range strings.Split("a b k k k k k c d z", " ") {
		r.put(int64(i), key, make([]byte, 300+i/8*3000)) // with enough that is new for a last compaction
	}
	r.until(func() bool { return len(r.onDisk(r.leader())) == 6 })
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: r.Addrs(), Topic: topic, MaxWait: 50 * time.Millisecond})
	defer func() { r.must(reader.Close()) }()
	for _, want := range []int64{0, 1, 6, 7, 8, 9} {
		if m, err := reader.ReadMessage(r.ctx); err != nil || m.Offset != want {
			t.Fatalf("read offset %d, %v; want %d", m.Offset, err, want)
		}
	}
}

func TestFollowerThatMissedATombstoneCopiesAnew(t *testing.T) {
	r := newRig(t)
	r.recreate("cleanup.policy=compact", "segment.bytes=1024", "delete.retention.ms=0")
	r.put(-1, "gone", []byte("deleted since"))
	leader, away, _ := r.roles()
	r.Kill(away)
	r.settle()
	r.put(-1, "gone", nil)
	long := strings.Repeat("x", 1024)
	r.put(-1, "long", []byte(long))
	r.put(-1, "last", []byte("last"))
	r.until(func() bool { return len(r.onDisk(leader)) == 2 })
	r.restart()
	r.until(func() bool { return slices.Equal(r.onDisk(away), []string{long, "last"}) })
}

func TestCommittedOffsetsAreCompacted(t *testing.T) {
	r := newRig(t, brokertest.Durable, smallSegments)
	member, generation := r.joinAlone()
	for offset := range int64(300) {
		r.must(r.commit(r.coordinator(), member, generation, offset))
	}
	for node := range 3 {
		r.until(func() bool { return len(r.files(node+1, "topics/__consumer_offsets-*/*.log")) <= 4 })
	}
	r.PowerLoss()
	r.restart()
	r.expectCommitted(299)
	r.must(r.commit(r.coordinator(), member, generation, 300))
}
