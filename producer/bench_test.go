package producer_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/producer"
)

// The benchmarks send 100-byte messages with ids to 8 partitions of a broker
// that stores nothing, so they show the producer's own cost and the socket's.
func benchSetup(b *testing.B) (*producer.Producer, []kafka.Message) {
	m := newMock(b, 8)
	m.accept = true
	m.listen()
	p := m.producer(producer.Config{})
	messages := make([]kafka.Message, 1024)
	for i := range messages {
		messages[i] = producer.WithID(message(fmt.Sprint("customer-", i), fmt.Sprintf("%100d", i)), fmt.Sprint("order-", i))
	}
	if err := p.Send(b.Context(), messages[0]); err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	b.ResetTimer()
	return p, messages
}

func BenchmarkSendAsync(b *testing.B) {
	p, messages := benchSetup(b)
	results := 0
	done := func(kafka.Message, error) { results++ }
	for i := range b.N {
		if err := p.SendAsync(b.Context(), messages[i%len(messages)], done); err != nil {
			b.Fatal(err)
		}
	}
	if err := p.Flush(b.Context()); err != nil || results != b.N {
		b.Fatalf("%d results for %d messages: %v", results, b.N, err)
	}
}

func BenchmarkSend(b *testing.B) {
	p, messages := benchSetup(b)
	for i := 0; b.Loop(); i++ {
		if err := p.Send(b.Context(), messages[i%len(messages)]); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkSendConcurrently(b *testing.B) {
	p, messages := benchSetup(b)
	var sent atomic.Int64
	b.SetParallelism(256)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if err := p.Send(b.Context(), messages[int(sent.Add(1))%len(messages)]); err != nil {
				b.Error(err)
				return
			}
		}
	})
}
