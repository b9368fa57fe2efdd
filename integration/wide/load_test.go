package wide

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/producer"
)

// The sizes of values.
const (
	small = 100
	large = 500_000
)

// text is what values are cut from. It compresses to about half.
var text = sync.OnceValue(func() []byte {
	random, text := rand.New(rand.NewPCG(1, 2)), make([]byte, 8*large)
	for i := range text {
		text[i] = "0123456789abcdef"[random.IntN(16)]
	}
	return text
})

// load is messages 0 to n-1 of a topic, with values of size bytes. Without keys, each has its own.
type load struct {
	topic         string
	n, size, keys int
}

// message has i as its id. Its value is shared, and must not be changed.
func (l load) message(i int) kafka.Message {
	key, from := i, i*small%(len(text())-l.size)
	if l.keys > 0 {
		key %= l.keys
	}
	return producer.WithID(kafka.Message{
		Topic: l.topic, Key: binary.BigEndian.AppendUint32(nil, uint32(key)), Value: text()[from : from+l.size],
	}, strconv.Itoa(i))
}

// send returns once all of the load is stored.
func (l load) send(b *testing.B, p *producer.Producer) {
	b.Helper()
	for i := range l.n {
		if err := p.SendAsync(b.Context(), l.message(i), nil); err != nil {
			b.Fatal(err)
		}
	}
	must.Succeed(b, p.Flush(b.Context()))
}

// fill creates the load's topic and stores the load.
func (c *cluster) fill(b *testing.B, l load, partitions int) {
	b.Helper()
	c.createTopic(b, l.topic, partitions)
	p := c.producer(b, producer.Config{})
	l.send(b, p)
	must.Succeed(b, p.Close())
}

// verify fails unless the load's topic holds each of its messages once, and no other.
func (c *cluster) verify(b *testing.B, l load) {
	b.Helper()
	seen := newTally(l)
	config := consumer.Config{Brokers: c.addrs, Dialer: c.dialer, GroupID: "verify", Topics: []string{l.topic}, Logger: quiet}
	for m, err := range consumer.Scan(b.Context(), config, consumer.Range{Topic: l.topic}) {
		if err != nil {
			b.Fatal(err)
		}
		seen.add(m.Message)
	}
	seen.check(b)
}

// tally counts deliveries of a load's messages. It is safe for concurrent use.
type tally struct {
	load
	seen                    []atomic.Bool
	fresh, repeated, strays atomic.Int64
	// done is closed once each message has come.
	done chan struct{}
}

func newTally(l load) *tally {
	return &tally{load: l, seen: make([]atomic.Bool, l.n), done: make(chan struct{})}
}

func (t *tally) add(m *consumer.Message) {
	switch i, err := strconv.Atoi(m.ID()); {
	case err != nil || i < 0 || i >= t.n || len(m.Value) != t.size:
		t.strays.Add(1)
	case t.seen[i].Swap(true):
		t.repeated.Add(1)
	case t.fresh.Add(1) == int64(t.n):
		close(t.done)
	}
}

func (t *tally) handler() consumer.HandlerFunc {
	return func(_ context.Context, m *consumer.Message) error {
		t.add(m)
		return nil
	}
}

// check fails unless each message came once, and nothing else did.
func (t *tally) check(b *testing.B) {
	b.Helper()
	if fresh, repeated, strays := t.fresh.Load(), t.repeated.Load(), t.strays.Load(); fresh != int64(t.n) || repeated+strays > 0 {
		b.Fatalf("%d of %d messages came, with %d repeats and %d strays", fresh, t.n, repeated, strays)
	}
}
