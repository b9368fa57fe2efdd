package broker_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
)

func TestKafkaGoWritesAndReadsAsAGroup(t *testing.T) {
	const name, keys, perCodec = "by-kafka-go", 10, 100
	r := newRig(t)
	r.must(r.CreateTopic(r.ctx, name, 4))
	transport := &kafka.Transport{}
	defer transport.CloseIdleConnections()
	total := 0
	for codec := range kafka.Zstd + 1 {
		w := &kafka.Writer{
			Addr: kafka.TCP(r.Addrs()...), Topic: name, Transport: transport, Compression: codec,
			Balancer: kafka.Murmur2Balancer{}, RequiredAcks: kafka.RequireAll, BatchTimeout: time.Millisecond,
		}
		var messages []kafka.Message
		for range perCodec {
			messages = append(messages, kafka.Message{Key: fmt.Append(nil, total%keys), Value: fmt.Append(nil, total)})
			total++
		}
		r.must(w.WriteMessages(r.ctx, messages...))
		r.must(w.Close())
	}

	newReader := func() *kafka.Reader {
		return kafka.NewReader(kafka.ReaderConfig{
			Brokers: r.Addrs(), GroupID: groupID, Topic: name, MaxWait: 50 * time.Millisecond, HeartbeatInterval: 50 * time.Millisecond,
		})
	}
	ctx, done := context.WithCancel(r.ctx)
	defer done()
	var mu sync.Mutex
	var readers sync.WaitGroup
	seen, committed := map[int]bool{}, map[int]bool{}
	for range 2 {
		readers.Go(func() {
			reader := newReader()
			defer func() { _ = reader.Close() }()
			for m, err := reader.FetchMessage(ctx); ctx.Err() == nil; m, err = reader.FetchMessage(ctx) {
				n, bad := strconv.Atoi(string(m.Value))
				mu.Lock()
				if err != nil || bad != nil || n >= keys && !seen[n-keys] {
					t.Errorf("message %q is not the next of its key: %v", m.Value, err)
					done()
				}
				seen[n] = true
				mu.Unlock()
				if reader.CommitMessages(ctx, m) != nil {
					continue // in a rebalance, after which it comes again or a later commit covers it
				}
				mu.Lock()
				if committed[m.Partition] = m.Offset+1 == m.HighWaterMark; len(seen) == total && all(committed) {
					done()
				}
				mu.Unlock()
			}
		})
	}
	readers.Wait()
	r.must(r.ctx.Err())

	w := &kafka.Writer{Addr: kafka.TCP(r.Addrs()...), Topic: name, Transport: transport, RequiredAcks: kafka.RequireAll, BatchSize: 1}
	r.must(w.WriteMessages(r.ctx, kafka.Message{Value: []byte("last")}))
	r.must(w.Close())
	reader := newReader()
	m, err := reader.FetchMessage(r.ctx)
	r.must(reader.Close())
	if err != nil || string(m.Value) != "last" {
		t.Errorf("a new member starts at %q, %v", m.Value, err)
	}
}

func all(set map[int]bool) bool {
	for _, ok := range set {
		if !ok {
			return false
		}
	}
	return true
}
