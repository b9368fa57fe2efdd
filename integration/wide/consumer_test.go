package wide

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/producer"
)

// reading is a way to hand all of a tally's messages to it, and commit them.
type reading struct {
	name string
	read func(*testing.B, *consumer.Consumer, *tally)
}

var (
	readByFetch = reading{"fetch", func(b *testing.B, member *consumer.Consumer, t *tally) {
		must.Succeed(b, fetchAndCommit(b.Context(), member, t, t.n, min(1000, mib/t.size)))
	}}
	readByFunc = reading{"func", func(b *testing.B, member *consumer.Consumer, t *tally) { runUntil(b, member, t.handler(), t.done) }}
	readByRuns = reading{"runs", func(b *testing.B, member *consumer.Consumer, t *tally) {
		runUntil(b, member, runTaker{t.handler()}, t.done)
	}}
)

// runTaker asks for runs as a store does.
type runTaker struct{ consumer.HandlerFunc }

func (runTaker) Pace() consumer.Pace { return consumer.Pace{MaxRun: 1000, Workers: 4} }

func fetchAndCommit(ctx context.Context, member *consumer.Consumer, t *tally, n, every int) error {
	var fetched []*consumer.Message
	for ; n > 0; n-- {
		m, err := member.Fetch(ctx)
		if err != nil {
			return err
		}
		t.add(m)
		if fetched = append(fetched, m); len(fetched) == every || n == 1 {
			if err := member.Commit(ctx, fetched...); err != nil {
				return err
			}
			fetched = fetched[:0]
		}
	}
	return nil
}

// measureReading times a new group from joining to leaving, and reports this process's CPU time for a message.
func (c *cluster) measureReading(b *testing.B, l load, ways ...reading) {
	for _, way := range ways {
		b.Run(way.name, func(b *testing.B) {
			t, member := newTally(l), c.consumer(b, consumer.Config{GroupID: rand.Text(), Topics: []string{l.topic}})
			var used time.Duration
			measure(b, l.n, func() {
				before := cpu(b, os.Getpid())
				way.read(b, member, t)
				must.Succeed(b, member.Close())
				used = cpu(b, os.Getpid()) - before
			})
			t.check(b)
			b.ReportMetric(float64(used)/float64(l.n), "cpu-ns/item")
		})
	}
}

func BenchmarkConsume(b *testing.B) {
	for _, shape := range []struct {
		name                      string
		n, size, keys, partitions int
		keyless, tls              bool
		codec                     kafka.Compression
	}{
		{name: "keys=1000", n: 100_000, size: small, keys: 1000, partitions: 6},
		{name: "keys=all", n: 100_000, size: small, partitions: 6},
		{name: "keys=1", n: 100_000, size: small, keys: 1, partitions: 1},
		{name: "keyless", n: 100_000, size: small, keyless: true, partitions: 6},
		{name: "large", n: 60, size: large, partitions: 6},
		{name: "partitions=1000", n: 200_000, size: small, partitions: 1000},
		{name: "large,partitions=1000", n: 100, size: large, partitions: 1000},
		{name: "tls", n: 50_000, size: small, partitions: 6, tls: true},
		{name: "gzip", n: 30_000, size: small, partitions: 6, codec: kafka.Gzip},
		{name: "snappy", n: 30_000, size: small, partitions: 6, codec: kafka.Snappy},
		{name: "lz4", n: 30_000, size: small, partitions: 6, codec: kafka.Lz4},
		{name: "zstd", n: 30_000, size: small, partitions: 6, codec: kafka.Zstd},
	} {
		b.Run(shape.name, func(b *testing.B) {
			c := newCluster(b, setup{tls: shape.tls})
			p := c.producer(b, producer.Config{Compression: shape.codec})
			c.createTopic(b, "orders", shape.partitions)
			sent := 0
			for _, n := range []int{shape.n, 10 * shape.n} {
				b.Run(fmt.Sprint("n=", n), func(b *testing.B) {
					l := load{topic: "orders", n: n, size: shape.size, keys: shape.keys}
					for ; sent < n; sent++ {
						m := l.message(sent)
						if shape.keyless {
							m.Key = nil
						}
						if err := p.SendAsync(b.Context(), m, nil); err != nil {
							b.Fatal(err)
						}
					}
					must.Succeed(b, p.Flush(b.Context()))
					c.measureReading(b, l, readByFetch, readByFunc, readByRuns)
				})
			}
		})
	}
}

func BenchmarkCommitEach(b *testing.B) {
	for _, shape := range []struct{ callers, n int }{{1, 1000}, {200, 100_000}} {
		b.Run(fmt.Sprint("callers=", shape.callers), func(b *testing.B) {
			c, l := newCluster(b, setup{}), load{topic: "orders", n: shape.n, size: small}
			c.fill(b, l, 6)
			c.measureReading(b, l, reading{"fetch", func(b *testing.B, member *consumer.Consumer, t *tally) {
				together(b, shape.callers, func(int) error { return fetchAndCommit(b.Context(), member, t, l.n/shape.callers, 1) })
			}})
		})
	}
}

// BenchmarkReadCommitted reads transactions of two messages, of which every other was aborted.
func BenchmarkReadCommitted(b *testing.B) {
	const writers, each = 50, 2
	errUnwanted := errors.New("unwanted")
	for _, n := range []int{500, 5000} {
		b.Run(fmt.Sprint("n=", n), func(b *testing.B) {
			c, l := newCluster(b, setup{}), load{topic: "orders", n: n, size: small}
			c.createTopic(b, l.topic, 1)
			together(b, writers, func(writer int) error {
				p := c.producer(b, producer.Config{TransactionalID: fmt.Sprint("writer-", writer)})
				for first := writer * each; first < n; first += writers * each {
					for _, outcome := range []error{errUnwanted, nil} {
						if err := p.Transact(b.Context(), func(tx *producer.Tx) error {
							return errors.Join(tx.SendAsync(b.Context(), l.message(first), nil), tx.Send(b.Context(), l.message(first+1)), outcome)
						}); !errors.Is(err, outcome) {
							return fmt.Errorf("a transaction ended with %w, not %w", err, outcome)
						}
					}
				}
				return nil
			})
			c.measureReading(b, l, readByFetch, readByFunc)
		})
	}
}

// BenchmarkQuietConsumer reports how soon a new group gets its first message, and then what waiting for more costs.
func BenchmarkQuietConsumer(b *testing.B) {
	for _, partitions := range []int{1, 1000} {
		b.Run(fmt.Sprint("partitions=", partitions), func(b *testing.B) {
			const settling, idling = time.Second, 3 * time.Second
			c, l := newCluster(b, setup{}), load{topic: "orders", n: 1, size: small}
			c.fill(b, l, partitions)
			t, member := newTally(l), c.consumer(b, consumer.Config{GroupID: "billing", Topics: []string{l.topic}})
			measure(b, 1, func() { must.Succeed(b, fetchAndCommit(b.Context(), member, t, 1, 1)) })
			t.check(b)
			time.Sleep(settling)
			before := cpu(b, os.Getpid())
			time.Sleep(idling)
			b.ReportMetric(100*float64(cpu(b, os.Getpid())-before)/float64(idling), "idle-%")
			must.Succeed(b, member.Health().Err)
		})
	}
}

// BenchmarkRebalance times the forming of a group on 1,000 partitions, and then the loss of one member.
func BenchmarkRebalance(b *testing.B) {
	const partitions = 1000
	for _, size := range []int{2, 20, 200} {
		b.Run(fmt.Sprint("members=", size), func(b *testing.B) {
			c := newCluster(b, setup{})
			c.fill(b, load{topic: "orders", n: 1, size: small}, partitions)
			var mu sync.Mutex
			changed, owned := sync.NewCond(&mu), map[int]int{}
			count := func(member, sign int) func([]consumer.Partition) {
				return func(moved []consumer.Partition) {
					mu.Lock()
					defer mu.Unlock()
					owned[member] += sign * len(moved)
					changed.Broadcast()
				}
			}
			awaitEven := func(members int) {
				mu.Lock()
				defer mu.Unlock()
				for ; ; changed.Wait() {
					total, least := 0, partitions
					for member := range members {
						total, least = total+owned[member], min(least, owned[member])
					}
					if total == partitions && least == partitions/members {
						return
					}
				}
			}
			var last *consumer.Consumer
			var running sync.WaitGroup
			defer running.Wait()
			ctx, stop := context.WithCancel(b.Context())
			defer stop()
			measure(b, size, func() {
				for i := range size {
					member := c.consumer(b, consumer.Config{
						GroupID: "billing", Topics: []string{"orders"}, OnAssigned: count(i, 1), OnRevoked: count(i, -1), OnLost: count(i, -1),
					})
					last = member
					running.Go(func() {
						err := member.Run(ctx, consumer.HandlerFunc(func(context.Context, *consumer.Message) error { return nil }))
						if err != nil && !errors.Is(err, consumer.ErrClosed) {
							b.Error(err)
						}
					})
				}
				awaitEven(size)
			})
			step(b, "leave", func() {
				must.Succeed(b, last.Close())
				awaitEven(size - 1)
			})
		})
	}
}
