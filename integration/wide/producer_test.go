package wide

import (
	"cmp"
	"fmt"
	"os"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/producer"
)

// measureProducer is measure, and reports this process's CPU time for each message too.
func measureProducer(b *testing.B, c *cluster, l load, work func()) {
	b.Helper()
	before := cpu(b, os.Getpid())
	measure(b, l.n, work)
	b.ReportMetric(float64(cpu(b, os.Getpid())-before)/float64(l.n), "cpu-ns/item")
	c.read(b, l) // which, unlike verify, waits for the markers of a transaction
}

// BenchmarkProducerSendAsync sends messages with ids and callbacks.
func BenchmarkProducerSendAsync(b *testing.B) {
	for _, shape := range []struct {
		name                string
		n, size, partitions int
		keyless             bool
		codec               kafka.Compression
		setup
	}{
		{name: "partitions=1", partitions: 1},
		{name: "partitions=1000", partitions: 1000},
		{name: "keyless", partitions: 1000, keyless: true},
		{name: "large", n: 30, size: large},
		{name: "gzip", codec: kafka.Gzip},
		{name: "snappy", codec: kafka.Snappy},
		{name: "lz4", codec: kafka.Lz4},
		{name: "zstd", codec: kafka.Zstd},
		{name: "tls", setup: setup{tls: true}},
	} {
		b.Run(shape.name, func(b *testing.B) {
			tenfold(b, cmp.Or(shape.n, 40_000), func(b *testing.B, n int) {
				c, l := newCluster(b, shape.setup), load{topic: "orders", n: n, size: cmp.Or(shape.size, small)}
				c.createTopic(b, l.topic, cmp.Or(shape.partitions, 8))
				p, results := c.producer(b, producer.Config{Compression: shape.codec}), 0
				done := func(kafka.Message, error) { results++ }
				measureProducer(b, c, l, func() {
					for i := range n {
						msg := l.message(i)
						if shape.keyless {
							msg.Key = nil
						}
						if err := p.SendAsync(b.Context(), msg, done); err != nil {
							b.Fatal(err)
						}
					}
					if must.Succeed(b, p.Flush(b.Context())); results != n {
						b.Fatalf("%d callbacks for %d messages", results, n)
					}
				})
			})
		})
	}
}

// BenchmarkProducerSend has each of n callers send 200 messages, one at a time.
func BenchmarkProducerSend(b *testing.B) {
	const each = 200
	for _, callers := range []int{2, 200} {
		tenfold(b, callers, func(b *testing.B, n int) {
			c, l := newCluster(b, setup{}), load{topic: "orders", n: n * each, size: small}
			c.createTopic(b, l.topic, 8)
			p := c.producer(b, producer.Config{})
			measureProducer(b, c, l, func() {
				together(b, n, func(caller int) (err error) {
					for i := 0; i < each && err == nil; i++ {
						err = p.Send(b.Context(), l.message(caller*each+i))
					}
					return err
				})
			})
		})
	}
}

// BenchmarkProducerTransact commits n transactions of two messages, or one of n.
func BenchmarkProducerTransact(b *testing.B) {
	run := func(b *testing.B, transactions, each, partitions int) {
		c, l := newCluster(b, setup{}), load{topic: "orders", n: transactions * each, size: small}
		c.createTopic(b, l.topic, partitions)
		p := c.producer(b, producer.Config{TransactionalID: "transfers"})
		must.Succeed(b, p.Transact(b.Context(), func(*producer.Tx) error { return nil }))
		measureProducer(b, c, l, func() {
			for first := 0; first < l.n; first += each {
				must.Succeed(b, p.Transact(b.Context(), func(tx *producer.Tx) (err error) {
					for i := 0; i < each && err == nil; i++ {
						err = tx.SendAsync(b.Context(), l.message(first+i), nil)
					}
					return err
				}))
			}
		})
	}
	b.Run("many", func(b *testing.B) { tenfold(b, 20, func(b *testing.B, n int) { run(b, n, 2, 8) }) })
	for _, partitions := range []int{1, 1000} {
		b.Run(fmt.Sprint("one/partitions=", partitions), func(b *testing.B) {
			tenfold(b, 40_000, func(b *testing.B, n int) { run(b, 1, n, partitions) })
		})
	}
}
