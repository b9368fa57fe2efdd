package repartition_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/consumer/repartition"
	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/producer"
)

func TestShuffleKeepsMessagesWholeAndKeysInOrder(t *testing.T) {
	r := newRig(t, 3, nil)
	r.put(producer.Config{Compression: kafka.Zstd}, r.orders(500)...)
	r.put(producer.Config{},
		kafka.Message{Topic: "src", Key: []byte("tombstone")},
		kafka.Message{Topic: "src", Key: []byte{}, Value: []byte{}},
		kafka.Message{Topic: "src", Key: []byte{0xff, 0}, Value: make([]byte, 1_048_500)},
		kafka.Message{Topic: "src", Headers: []kafka.Header{{Key: "a"}, {Key: "a", Value: []byte{}}, {Key: "", Value: []byte{0}}}},
	)
	if got, want := r.shuffle(r.config(7)), (repartition.Progress{SourcePartitions: 3, Messages: 504, Read: 504}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	r.wantCopy("dst", 7)

	r.send(50)
	if got, want := r.shuffle(r.config(7)), (repartition.Progress{SourcePartitions: 3, Messages: 554, Earlier: 504, Read: 50}); got != want {
		t.Errorf("the second run: got %+v, want %+v", got, want)
	}
	r.wantCopy("dst", 7)
}

func TestEveryKindOfIDOutlastsTwoCopies(t *testing.T) {
	r := newRig(t, 2, nil)
	r.send(20)
	letter := header.Copy(&kafka.Message{Topic: "earlier", Value: []byte("letter")}, "its-first-id", "src")
	forwarded := header.Copy(&kafka.Message{Topic: "earlier", Value: []byte("forwarded")}, "stale", "elsewhere", header.Place{Topic: "earlier"}.Header())
	forwarded.Topic = "src"
	r.put(producer.Config{}, letter, forwarded)
	r.shuffle(r.config(5))
	again := r.config(2)
	again.Source, again.Destination = "dst", "third"
	_, err := repartition.Coalesce(r.ctx, again)
	r.must(err)

	for name, find := range map[string]func(*consumer.Message) (string, error){
		"header":   nil,
		"position": consumer.ByPosition,
		"value":    func(m *consumer.Message) (string, error) { return string(m.Value), nil },
		"own position": func(m *consumer.Message) (string, error) {
			return fmt.Sprint(m.Topic, m.Partition, m.Offset, m.Time.UnixMilli()), nil
		},
	} {
		identities := func(topic string) map[string]string {
			found := map[string]string{}
			for _, m := range r.scan(topic, find) {
				found[string(m.Value)] = m.FirstTopic() + " " + m.ID()
			}
			return found
		}
		want := identities("src")
		if diff := cmp.Diff(want, identities("third")); diff != "" || want["letter"] != "earlier its-first-id" {
			t.Errorf("by %s, with the letter as %q:\n%s", name, want["letter"], diff)
		}
	}
}

func TestKeylessMessagesGoRoundFromTheirSourcePartitionAcrossRuns(t *testing.T) {
	r := newRig(t, 3, nil)
	for _, turns := range [][]int{{0, 1, 2}, {3, 4, 5, 6}} {
		var messages []kafka.Message
		for _, turn := range turns {
			for source := range 3 {
				messages = append(messages, kafka.Message{Topic: "src", Partition: source, Value: []byte{byte((source + turn) % 5)}})
			}
		}
		r.put(producer.Config{Balancer: asAddressed}, messages...)
		r.shuffle(r.config(5))
	}
	r.wantCopy("dst", 5)
	for _, m := range r.scan("dst", nil) {
		if m.Partition != int(m.Value[0]) {
			t.Errorf("a message for partition %d is in %d", m.Value[0], m.Partition)
		}
	}
}

func TestCoalesceMergesWholePartitions(t *testing.T) {
	r := newRig(t, 6, nil)
	r.send(300)
	source := map[string]*consumer.Message{}
	for _, m := range r.scan("src", nil) {
		source[m.ID()] = m
	}
	for _, partitions := range []int{3, 4} {
		config := r.config(partitions)
		config.Destination = fmt.Sprint("dst", partitions)
		_, err := repartition.Coalesce(r.ctx, config)
		r.must(err)
		next, copies := map[int]int64{}, r.scan(config.Destination, nil)
		for _, m := range copies {
			from := source[m.ID()]
			if m.Partition != from.Partition%partitions || from.Offset != next[from.Partition] {
				t.Fatalf("partition %d offset %d came to partition %d, when %d was due", from.Partition, from.Offset, m.Partition, next[from.Partition])
			}
			next[from.Partition]++
		}
		if len(copies) != 300 {
			t.Errorf("%d copies of 300 messages", len(copies))
		}
	}
	r.wantCopy("dst3", 3) // a divisor leaves keys where producers put them

	if _, err := repartition.Coalesce(r.ctx, r.config(7)); err == nil || !strings.Contains(err.Error(), "cannot make 7") {
		t.Errorf("coalescing into more: %v", err)
	}
	if _, err := r.admin.Topic(r.ctx, "dst"); !errors.Is(err, kafka.UnknownTopicOrPartition) {
		t.Errorf("the refused destination: %v", err)
	}
}

func TestCopyEndsAfterMarkersAbortsAndOpenTransactions(t *testing.T) {
	r := newRig(t, 4, nil)
	if got := r.shuffle(r.config(2)); got != (repartition.Progress{SourcePartitions: 4}) {
		t.Errorf("of an empty topic: %+v", got)
	}
	p := r.producer(producer.Config{TransactionalID: "writer", Balancer: asAddressed})
	declined := errors.New("declined")
	write := func(partition int, then func() error) error {
		return p.Transact(r.ctx, func(tx *producer.Tx) error {
			r.must(tx.Send(r.ctx, kafka.Message{Topic: "src", Partition: partition, Value: []byte("in a transaction")}))
			return then()
		})
	}
	r.must(write(0, func() error { return nil }))
	if err := write(1, func() error { return declined }); !errors.Is(err, declined) {
		t.Fatal(err)
	}

	// This transaction is open when the copy starts, and an acknowledged message stands behind it.
	begun, ended := make(chan struct{}, 1), make(chan error, 1)
	config := r.config(2)
	config.OnProgress = func(repartition.Progress) {
		select {
		case begun <- struct{}{}:
		default:
		}
	}
	_ = write(2, func() error {
		r.put(producer.Config{Balancer: asAddressed}, kafka.Message{Topic: "src", Partition: 2, Value: []byte("behind")})
		go func() {
			_, err := repartition.Shuffle(r.ctx, config)
			ended <- err
		}()
		select {
		case <-begun:
		case <-r.ctx.Done():
		}
		return declined
	})
	r.must(<-ended)
	if r.wantCopy("dst", 2); len(r.scan("dst", nil)) != 2 {
		t.Error("want the committed message and the one behind the open transaction")
	}
}

func TestDestinationInheritsSettingsThatKeepTheCopies(t *testing.T) {
	r := newRig(t, 5, map[string]string{
		"cleanup.policy": "compact,delete", "retention.ms": "86400000", "retention.bytes": "100000000", "max.message.bytes": "2000000",
		"message.timestamp.type": "LogAppendTime", "message.timestamp.before.max.ms": "1", "min.insync.replicas": "3",
	})
	r.put(producer.Config{MaxBatchBytes: 2_000_000}, kafka.Message{Topic: "src", Key: []byte("large"), Value: make([]byte, 1_999_900)})
	r.shuffle(r.config(2))
	r.wantCopy("dst", 2)
	settings, err := r.admin.TopicSettings(r.ctx, "dst")
	r.must(err)
	for name, want := range map[string]string{
		"cleanup.policy": "compact,delete", "retention.ms": "86400000", "retention.bytes": "-1", "max.message.bytes": "2001024",
		"message.timestamp.type": "CreateTime", "min.insync.replicas": "3",
	} {
		if got := settings[name].Value; got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}

func TestInterruptedCopyReportsThatAndResumes(t *testing.T) {
	r := newRig(t, 2, nil)
	r.send(100)
	ctx, interrupt := context.WithCancel(r.ctx)
	defer interrupt()
	config := r.config(3)
	config.OnProgress = func(repartition.Progress) { interrupt() }
	if progress, err := repartition.Shuffle(ctx, config); !errors.Is(err, context.Canceled) || progress.Left != 100 {
		t.Fatalf("got %+v, %v", progress, err)
	}
	r.shuffle(r.config(3))
	r.wantCopy("dst", 3)
}

func TestCompactedSourceIsCopiedToItsEnd(t *testing.T) {
	r := newRig(t, 1, map[string]string{"cleanup.policy": "compact", "segment.bytes": "1024", "min.cleanable.dirty.ratio": "0"})
	p := r.producer(producer.Config{})
	const count = 60
	for i := range count {
		r.must(p.Send(r.ctx, kafka.Message{Topic: "src", Key: []byte{byte(i % 3)}, Value: fmt.Appendf(nil, "%100d", i)}))
	}
	for len(r.scan("src", nil)) > count/2 {
		time.Sleep(10 * time.Millisecond) // nothing announces a compaction
	}
	if got := r.shuffle(r.config(2)); got.Read != count || got.Messages > count/2 {
		t.Errorf("got %+v", got)
	}
	latest := map[byte]string{}
	for _, m := range r.scan("dst", nil) {
		latest[m.Key[0]] = strings.TrimSpace(string(m.Value))
	}
	if diff := cmp.Diff(map[byte]string{0: "57", 1: "58", 2: "59"}, latest); diff != "" {
		t.Error(diff)
	}
}

func TestCopiesFitSegmentsThatAreSmallerThanABatchMayBe(t *testing.T) {
	const segment = 1 << 20
	settings := map[string]string{"segment.bytes": fmt.Sprint(segment), "max.message.bytes": "4000000"}
	r := newRig(t, 1, settings)
	r.put(producer.Config{MaxBatchBytes: segment}, slices.Repeat([]kafka.Message{{Topic: "src", Value: make([]byte, 100)}}, 9000)...)
	config := r.config(1)
	config.Destination = "made-before"
	r.create(config.Destination, 1, settings)
	if got := r.shuffle(config); got.Messages != 9000 {
		t.Errorf("got %+v", got)
	}

	r.put(producer.Config{}, kafka.Message{Topic: "src", Value: make([]byte, segment-100)})
	r.wantRefusal(config, kafka.MessageSizeTooLarge, "segment.bytes")
	if got := r.shuffle(r.config(1)); got.Messages != 9001 {
		t.Errorf("into a destination that the copy made: %+v", got)
	}
}

func TestMessagesPastTheRetentionAreCopiedWithOneWarning(t *testing.T) {
	r := newRig(t, 1, map[string]string{"retention.ms": "86400000"})
	var log strings.Builder
	config := r.config(1)
	config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	for want, age := range []time.Duration{time.Hour, 25 * time.Hour} {
		m := kafka.Message{Topic: "src", Time: time.Now().Add(-age)}
		r.put(producer.Config{}, m, m)
		r.shuffle(config)
		if got := strings.Count(log.String(), "older than the destination's retention.ms"); got != want {
			t.Errorf("at the age of %v there are %d warnings: %s", age, got, log.String())
		}
	}
	r.wantCopy("dst", 1)
}
