package repartition_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/consumer/repartition"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/producer"
)

func (r *rig) delete(topic string) {
	r.t.Helper()
	r.must(r.admin.DeleteTopic(r.ctx, topic))
}

func (r *rig) deleteBefore(topic string, partition int, offset int64) {
	r.t.Helper()
	leader, err := r.Leader(r.ctx, topic, partition)
	r.must(err)
	conn, err := wire.Dial(r.ctx, nil, r.Addrs()[leader-1])
	r.must(err)
	defer conn.Close()
	resp, err := (&kmsg.DeleteRecordsRequest{TimeoutMillis: 60_000, Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: int32(partition), Offset: offset}}},
	}}).RequestWith(r.ctx, conn)
	r.must(err)
	r.must(wire.Error(resp.Topics[0].Partitions[0].ErrorCode))
}

func (r *rig) grow(topic string, partitions int) {
	r.t.Helper()
	r.must(r.admin.GrowTopic(r.ctx, topic, int32(partitions)))
	_, err := r.Leader(r.ctx, topic, partitions-1)
	r.must(err)
}

func TestConfigIsRefusedWithEveryProblem(t *testing.T) {
	_, err := repartition.Coalesce(t.Context(), repartition.Config{Source: "a b", Destination: "a b", Partitions: 10_001, Balancer: &kafka.Hash{}, Compression: 9, StartTimeout: -1})
	for _, want := range []string{"Config.Brokers", "the source: ", "both", "Config.Partitions is 10001", "Config.Balancer", "Config.Compression", "Config.StartTimeout"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
	_, err = repartition.Shuffle(t.Context(), repartition.Config{Brokers: []string{"127.0.0.1:1"}, Source: "a", Destination: "b", Partitions: 2, Balancer: &kafka.RoundRobin{}})
	if err == nil || !strings.Contains(err.Error(), "put one key in partitions") {
		t.Errorf("a balancer that scatters keys: %v", err)
	}
}

func TestDestinationThatDoesNotFitIsRefused(t *testing.T) {
	r := newRig(t, 2, nil)
	r.send(10)
	config := r.config(2)
	for name, value := range map[string]string{"message.timestamp.type": "LogAppendTime", "cleanup.policy": "compact", "retention.ms": "60000", "retention.bytes": "5"} {
		config.Destination = name
		r.create(name, 2, map[string]string{name: value})
		r.wantRefusal(config, repartition.ErrMismatch, name+" is "+value)
	}
	r.create("small", 2, map[string]string{"max.message.bytes": "130"})
	config.Destination = "small"
	r.wantRefusal(config, kafka.MessageSizeTooLarge, "raise the destination's max.message.bytes")

	r.create("recent", 2, map[string]string{"message.timestamp.before.max.ms": "60000"})
	config.Destination = "recent"
	r.wantRefusal(config, kafka.InvalidTimestamp, "raise the destination's message.timestamp.before.max.ms")

	r.create("dst", 3, nil)
	r.wantRefusal(r.config(4), repartition.ErrMismatch, "3 partitions, not 4")
	r.put(producer.Config{}, kafka.Message{Topic: "dst"})
	config = r.config(3)
	config.AllowForeign = true
	r.wantRefusal(config, repartition.ErrMismatch, "not empty")
}

func TestResumeMustBeTheSameCopy(t *testing.T) {
	r := newRig(t, 2, nil)
	r.send(10)
	r.shuffle(r.config(2))
	if _, err := repartition.Coalesce(r.ctx, r.config(2)); !errors.Is(err, repartition.ErrMismatch) {
		t.Errorf("by another method: %v", err)
	}
	other := r.config(2)
	other.Source = "other"
	r.create("other", 2, nil)
	r.wantRefusal(other, repartition.ErrMismatch, `begun as a repartition of topic "src"`)

	r.delete("dst")
	r.create("dst", 2, nil)
	if got := r.shuffle(r.config(2)); got.Earlier != 0 {
		t.Errorf("into a new destination of the same name: %+v", got)
	}
	r.wantCopy("dst", 2)

	r.send(10)
	r.put(producer.Config{}, kafka.Message{Topic: "dst"})
	r.wantRefusal(r.config(2), repartition.ErrForeign, "offset")
	allowed := r.config(2)
	allowed.AllowForeign = true
	if r.shuffle(allowed); len(r.scan("dst", nil)) != 21 {
		t.Error("want 20 copies and the foreign message")
	}

	r.must(r.producer(producer.Config{TransactionalID: "tool"}).Transact(r.ctx, func(tx *producer.Tx) error {
		return tx.CommitOffsets(r.ctx, producer.GroupOffsets{GroupID: "onceward-copy-dst", Generation: -1, Offsets: []producer.Offset{{Topic: "src", Partition: 1}}})
	}))
	r.wantRefusal(allowed, repartition.ErrMismatch, "expired or was changed")

	r.delete("src")
	r.create("src", 2, nil)
	r.wantRefusal(allowed, repartition.ErrMismatch, "created anew")
}

func TestMessagesDeletedBeforeTheCopyStopItUnlessSkipped(t *testing.T) {
	r := newRig(t, 1, nil)
	r.send(10)
	r.deleteBefore("src", 0, 4)
	r.shuffle(r.config(2))
	r.wantCopy("dst", 2)

	r.send(10)
	r.deleteBefore("src", 0, 15)
	r.wantRefusal(r.config(2), consumer.ErrDeleted, "offsets 10 to 14")
	config := r.config(2)
	config.SkipDeleted = true
	if got := r.shuffle(config); got.Messages != 11 || len(r.scan("dst", nil)) != 11 {
		t.Errorf("got %+v, want 11 messages", got)
	}
}

func TestFollowingTakesOnNewPartitionsAndEndsWithItsSource(t *testing.T) {
	r := newRig(t, 1, nil)
	r.send(10)
	f := r.follow(r.config(3), 10)
	r.grow("src", 2)
	r.put(producer.Config{Balancer: asAddressed}, kafka.Message{Topic: "src", Partition: 1})
	f.await(11)

	r.delete("src")
	if err := f.result(); err == nil || !strings.Contains(err.Error(), `"src" was deleted`) {
		t.Errorf("got %v", err)
	}
}

func TestPartitionAddedSinceTheLastRunIsCopiedFromItsFirstOffset(t *testing.T) {
	r := newRig(t, 1, nil)
	r.send(10)
	r.shuffle(r.config(2))
	r.grow("src", 2)
	late := kafka.Message{Topic: "src", Partition: 1}
	r.put(producer.Config{Balancer: asAddressed}, late, late, late)
	r.deleteBefore("src", 1, 2)
	var log strings.Builder
	config := r.config(2)
	config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	r.wantRefusal(config, consumer.ErrDeleted, "partition 1: offsets 0 to 1")
	if !strings.Contains(log.String(), "has gained partitions") {
		t.Errorf("no word of the keys that have moved: %q", log.String())
	}
	config.SkipDeleted = true
	if got := r.shuffle(config); got.Messages != 11 {
		t.Errorf("got %+v, want 11 messages", got)
	}
}

// Retention empties a destination in the same week in which Kafka forgets the group.
func TestCopyIsNotRepeatedIntoADestinationThatWasEmptied(t *testing.T) {
	r := newRig(t, 1, nil)
	r.send(10)
	r.shuffle(r.config(1))
	r.deleteBefore("dst", 0, -1)
	r.must(r.admin.DeleteGroup(r.ctx, "onceward-copy-dst"))
	r.wantRefusal(r.config(1), repartition.ErrMismatch, "has had messages")
}

func TestCopyEndsIfItsDestinationGrows(t *testing.T) {
	r := newRig(t, 1, nil)
	r.send(10)
	f := r.follow(r.config(2), 10)
	r.grow("dst", 3)
	if err := f.result(); !errors.Is(err, repartition.ErrMismatch) || !strings.Contains(err.Error(), "grown to 3") {
		t.Errorf("got %v", err)
	}
	r.wantRefusal(r.config(3), repartition.ErrMismatch, "grown to 3")
}
