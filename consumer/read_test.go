package consumer_test

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/record"
)

func TestMessageArrivesAsItWasSent(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	sent := kafka.Message{
		Topic: topic, Key: []byte("k"), Time: time.UnixMilli(1_700_000_000_000),
		Headers: []kafka.Header{{Key: "idempotency-key", Value: []byte("order-7")}, {Key: "trace", Value: []byte{0, 255}}},
	}
	r.must(r.producer.Send(r.ctx, sent))
	r.must(r.producer.Send(r.ctx, kafka.Message{Topic: topic, Value: []byte{}}))
	m := r.fetch(r.consumer(consumer.Config{}), 2)
	sent.HighWaterMark = 2
	if diff := cmp.Diff(sent, m[0].Message); diff != "" || m[0].ID() != "order-7" || m[0].IDError() != nil || m[0].Attempt() != 1 {
		t.Errorf("id %q (%v), attempt %d, and (-sent +got):\n%s", m[0].ID(), m[0].IDError(), m[0].Attempt(), diff)
	}
	if m[1].Key != nil || m[1].Value == nil || !errors.Is(m[1].IDError(), consumer.ErrNoID) {
		t.Errorf("the bare message has key %#v, value %#v and id error %v", m[1].Key, m[1].Value, m[1].IDError())
	}
}

func TestMessageIDThatFailsLeavesTheMessageWithoutOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("good", "error", "panic")
	m := r.fetch(r.consumer(consumer.Config{MessageID: func(m *consumer.Message) (string, error) {
		switch string(m.Key) {
		case "error":
			return "half an id", errDeclined
		case "panic":
			panic("no such field")
		}
		return "id of " + string(m.Key), nil
	}}), 3)
	if m[0].ID() != "id of good" {
		t.Errorf("id %q", m[0].ID())
	}
	for i, cause := range map[int]string{1: errDeclined.Error(), 2: "no such field"} {
		if err := m[i].IDError(); m[i].ID() != "" || !errors.Is(err, consumer.ErrNoID) || !strings.Contains(err.Error(), cause) {
			t.Errorf("key %s: id %q, error %v", m[i].Key, m[i].ID(), err)
		}
	}
}

func TestReadsEveryCodecFromTheMiddleOfABatch(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	transport := &kafka.Transport{}
	defer transport.CloseIdleConnections()
	var want []string
	for _, codec := range []kafka.Compression{kafka.Gzip, kafka.Snappy, kafka.Lz4, kafka.Zstd} {
		w := kafka.Writer{Addr: kafka.TCP(r.Addrs()...), Topic: topic, Compression: codec, BatchSize: 2, RequiredAcks: kafka.RequireAll, Transport: transport}
		want = append(want, codec.String()+" 1", codec.String()+" 2")
		r.must(w.WriteMessages(r.ctx, kafka.Message{Value: []byte(want[len(want)-2])}, kafka.Message{Value: []byte(want[len(want)-1])}))
		r.must(w.Close())
	}
	r.setOffset(1, "")
	for i, m := range r.fetch(r.consumer(consumer.Config{}), 7) {
		if string(m.Value) != want[i+1] {
			t.Errorf("offset %d is %q, want %q", m.Offset, m.Value, want[i+1])
		}
	}
}

// setAttribute sets a bit in the attributes of the batches at some offsets.
func setAttribute(p *kmsg.FetchResponseTopicPartition, bit uint16, offsets ...int64) {
	const atAttributes = 21
	for batch, rest, err := record.Split(p.RecordBatches); err == nil; batch, rest, err = record.Split(rest) {
		if slices.Contains(offsets, batch.BaseOffset()) {
			binary.BigEndian.PutUint16(batch[atAttributes:], bit)
			batch.Seal(record.Stamp{ProducerID: 7})
		}
	}
}

func TestControlBatchesAreSkippedAndCommittedOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	for range 4 {
		r.send("a")
	}
	const control = 0x30
	tap := editingBatches(func(p *kmsg.FetchResponseTopicPartition) { setAttribute(p, control, 1, 3) })
	c := r.consumer(consumer.Config{Dialer: tap.dialer()})
	m := r.fetch(c, 2)
	if got := offsets(m); !slices.Equal(got, []int64{0, 2}) {
		t.Fatalf("got offsets %v, want 0 and 2", got)
	}
	r.must(c.Commit(r.ctx, m...))
	r.awaitNoLag()
}

func TestAbortedTransactionIsNeverHandedOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	for range 3 {
		r.send("a")
	}
	tap := editingBatches(func(p *kmsg.FetchResponseTopicPartition) {
		const transactional = 0x10
		setAttribute(p, transactional, 0, 2)
		p.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 7}}
	})
	c := r.consumer(consumer.Config{Dialer: tap.dialer(), FetchBytes: 1})
	m := r.fetch(c, 1)[0]
	if r.must(c.Commit(r.ctx, m)); m.Offset != 1 {
		t.Errorf("got offset %d, want 1", m.Offset)
	}
	r.awaitNoLag()
}

func TestDamagedBatchIsFetchedAgainAndNeverHandedOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a")
	var damage atomic.Int64
	damage.Store(2)
	tap := editingBatches(func(p *kmsg.FetchResponseTopicPartition) {
		if damage.Add(-1) >= 0 {
			p.RecordBatches[len(p.RecordBatches)-1] ^= 1
		}
	})
	c := r.consumer(consumer.Config{Dialer: tap.dialer()})
	if m := r.fetch(c, 1)[0]; m.ID() != "0" || damage.Load() >= 0 {
		t.Fatalf("got id %q with %d damaged answers to go", m.ID(), damage.Load())
	}
	damage.Store(1000)
	r.send("a")
	if _, err := c.Fetch(r.ctx); !errors.Is(err, record.ErrCorrupt) || !strings.Contains(err.Error(), `topic "orders" partition 0: offset 1`) {
		t.Errorf("lasting damage gave %v", err)
	}
}

func TestPrefetchIsBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	const size, count = 256 << 10, 40
	for range count {
		r.must(r.producer.Send(r.ctx, kafka.Message{Topic: topic, Value: make([]byte, size)}))
	}
	var fetched atomic.Int64
	tap := editingBatches(func(p *kmsg.FetchResponseTopicPartition) { fetched.Add(int64(len(p.RecordBatches))) })
	c := r.consumer(consumer.Config{Dialer: tap.dialer(), Window: 1})
	first := r.fetch(c, 1)
	r.awaitLog(1, "window is full")
	if n := fetched.Load(); n > 3<<20 {
		t.Errorf("fetched %d bytes for a partition that waits, want 3 MiB at most", n)
	}
	r.must(c.Commit(r.ctx, first...))
	for range count - 1 {
		r.must(c.Commit(r.ctx, r.fetch(c, 1)...))
	}
	r.wantCommitted(count)
}

func TestReadsSeveralTopicsWithMessagesLargerThanAFetch(t *testing.T) {
	t.Parallel()
	r := newRig(t, 4)
	r.must(r.CreateTopic(r.ctx, "refunds", 4))
	want := map[string]int{}
	for i, key := range keys(12, 12) {
		m := kafka.Message{Topic: []string{topic, "refunds"}[i%2], Key: []byte(key), Value: make([]byte, 1<<20-70-len(key))}
		r.must(r.producer.Send(r.ctx, m))
		want[m.Topic+" "+key] = len(m.Value)
		r.sent++
	}
	c := r.consumer(consumer.Config{Topics: []string{topic, "refunds", topic}})
	got, messages := map[string]int{}, r.fetch(c, r.sent)
	for _, m := range messages {
		got[m.Topic+" "+string(m.Key)] = len(m.Value)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-sent +got):\n%s", diff)
	}
	r.must(c.Commit(r.ctx, messages...))
	r.wantCommitted(r.sent)
}
