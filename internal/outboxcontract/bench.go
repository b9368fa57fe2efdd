package outboxcontract

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

const (
	benchKeys = 2000
	benchRun  = 500
)

// Bench measures the outbox on d. An operation is one message of 100 bytes.
func Bench(b *testing.B, d Database) {
	for _, bench := range []struct {
		name string
		run  func(*testing.B, *Fixture)
	}{
		{"EnqueueAlone", benchEnqueueAlone},
		{"EnqueueInStore", func(b *testing.B, f *Fixture) { handleAll(b, f, enqueueRow) }},
		{"EnqueueInStoreRowByRow", func(b *testing.B, f *Fixture) { handleAll(b, f, insertRow) }},
		{"RelayBacklog", benchRelayBacklog},
		{"StoreAndRelay", benchStoreAndRelay},
		{"CommitToAck", benchCommitToAck},
	} {
		b.Run(bench.name, func(b *testing.B) {
			b.ReportAllocs()
			bench.run(b, New(b, d))
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
		})
	}
}

func benchMessage(i int) kafka.Message {
	return Message(fmt.Sprint("customer-", i%benchKeys), strings.Repeat("x", 100))
}

func benchEnqueueAlone(b *testing.B, f *Fixture) {
	b.ResetTimer()
	for i := range b.N {
		f.Commit(benchMessage(i))
	}
}

func enqueueRow(ctx context.Context, tx *sqldedup.Tx, m kafka.Message) error {
	return outbox.Enqueue(ctx, tx, m)
}

// insertRow is the usual outbox, for comparison: a statement a message, and no lock.
func insertRow(ctx context.Context, tx *sqldedup.Tx, m kafka.Message) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO onceward_outbox (topic, key_hash, size, enqueued_at, message_time, message_key, payload, headers)
		VALUES (?, 0, 0, 0, 0, ?, ?, '')`, []byte(m.Topic), m.Key, m.Value)
	return err
}

// handleAll gives the store b.N messages, in runs, and each enqueues one.
func handleAll(b *testing.B, f *Fixture, enqueue func(context.Context, *sqldedup.Tx, kafka.Message) error) {
	handler := f.Store().Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		return enqueue(ctx, tx, benchMessage(int(m.Offset)))
	})
	messages := make([]*consumer.Message, b.N)
	for i := range messages {
		messages[i] = consumer.NewMessage(kafka.Message{Topic: "orders", Offset: int64(i)}, fmt.Sprintf("%09d", i), 1)
	}
	b.ResetTimer()
	for run := range slices.Chunk(messages, benchRun) {
		f.Must(errors.Join(handler.Handle(f.Ctx, run)...))
	}
}

func benchRelay(f *Fixture) *Relay {
	return f.NewRelay(outbox.Config{Lease: 5 * time.Second, PollInterval: 250 * time.Millisecond}, producer.Config{})
}

func (r *Relay) awaitSent(n int) {
	r.f.Await("all is sent", func() bool { return r.Stats().Sent >= int64(n) })
	r.f.AwaitBacklog(0)
}

func benchRelayBacklog(b *testing.B, f *Fixture) {
	msgs := make([]kafka.Message, b.N)
	for i := range msgs {
		msgs[i] = benchMessage(i)
	}
	f.Commit(msgs...)
	r := benchRelay(f)
	b.ResetTimer()
	r.Start().awaitSent(b.N)
}

// benchStoreAndRelay also reports how far the relay is behind a store that never rests.
func benchStoreAndRelay(b *testing.B, f *Fixture) {
	r := benchRelay(f).Start()
	handleAll(b, f, enqueueRow)
	b.ReportMetric(float64(int64(b.N)-r.Stats().Sent), "behind")
	r.awaitSent(b.N)
}

// benchCommitToAck times only the wait from the commit of a plain *sql.Tx.
func benchCommitToAck(b *testing.B, f *Fixture) {
	r := benchRelay(f).Start()
	b.ResetTimer()
	for i := range b.N {
		b.StopTimer()
		f.AwaitBacklog(0)
		f.Commit(benchMessage(i))
		b.StartTimer()
		for r.Stats().Sent <= int64(i) {
			runtime.Gosched()
		}
	}
}
