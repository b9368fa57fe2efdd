package wide

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/producer"
)

// read has a new group handle all of the load.
func (c *cluster) read(b *testing.B, l load) {
	b.Helper()
	seen := newTally(l)
	member := c.consumer(b, consumer.Config{GroupID: "billing", Topics: []string{l.topic}})
	runUntil(b, member, seen.handler(), seen.done)
	must.Succeed(b, member.Close())
	seen.check(b)
}

// BenchmarkPartitions takes a topic of n partitions through its life, with 20 messages for each.
func BenchmarkPartitions(b *testing.B) {
	tenfold(b, 100, func(b *testing.B, n int) {
		c, l := newCluster(b, setup{}), load{topic: "orders", n: 20 * n, size: small}
		p := c.producer(b, producer.Config{})
		measure(b, n, func() {
			step(b, "create", func() { c.createTopic(b, l.topic, n) })
			step(b, "write", func() { l.send(b, p) })
			step(b, "read", func() { c.read(b, l) })
			step(b, "rewrite", func() { l.send(b, p) })
			c.reportNodes(b)
			step(b, "delete", func() {
				deleted, err := c.admin.DeleteTopics(b.Context(), &kafka.DeleteTopicsRequest{Topics: []string{l.topic}})
				must.Succeed(b, err)
				must.Succeed(b, deleted.Errors[l.topic])
			})
		})
	})
}

// BenchmarkIdle reports the share of a core that a cluster, a producer and a consumer use once their work is done.
func BenchmarkIdle(b *testing.B) {
	const settling, watched = 3 * time.Second, 5 * time.Second
	for _, where := range []string{"embedded", "processes"} {
		for _, partitions := range []int{8, 1000} {
			b.Run(fmt.Sprintf("%s/partitions=%d", where, partitions), func(b *testing.B) {
				c, l := newCluster(b, setup{embedded: where == "embedded"}), load{topic: "orders", n: 5 * partitions, size: small}
				c.createTopic(b, l.topic, partitions)
				l.send(b, c.producer(b, producer.Config{}))
				seen, member := newTally(l), c.consumer(b, consumer.Config{GroupID: "billing", Topics: []string{l.topic}})
				ctx, stop := context.WithCancel(b.Context())
				defer stop()
				ended := make(chan error, 1)
				go func() { ended <- member.Run(ctx, seen.handler()) }()
				select {
				case <-seen.done:
				case err := <-ended:
					b.Fatalf("the consumer ended early: %v", err)
				}
				used := func() time.Duration {
					total := cpu(b, os.Getpid())
					for _, node := range c.nodes {
						total += cpu(b, node.Pid())
					}
					return total
				}
				time.Sleep(settling)
				before := used()
				time.Sleep(watched)
				b.ReportMetric(100*float64(used()-before)/float64(watched), "%core")
				stop()
				must.Succeed(b, <-ended)
				seen.check(b)
			})
		}
	}
}

// BenchmarkBesideIdlePartitions sends single messages to one topic while another, of n partitions, gets none.
func BenchmarkBesideIdlePartitions(b *testing.B) {
	for _, n := range []int{1, 100, 1000} {
		b.Run(fmt.Sprint("n=", n), func(b *testing.B) {
			c := newCluster(b, setup{})
			c.fill(b, load{topic: "idle", n: 3 * n, size: small}, n)
			c.createTopic(b, "live", 3)
			c.probe(b, func() { time.Sleep(300 * time.Millisecond) })
		})
	}
}

// BenchmarkClients has n producers each send 50 messages one by one.
func BenchmarkClients(b *testing.B) {
	const each = 50
	tenfold(b, 20, func(b *testing.B, n int) {
		c, l := newCluster(b, setup{}), load{topic: "orders", n: each * n, size: small}
		c.createTopic(b, l.topic, 8)
		measure(b, l.n, func() {
			together(b, n, func(caller int) error {
				p := c.producer(b, producer.Config{})
				for i := range each {
					if err := p.Send(b.Context(), l.message(caller*each+i)); err != nil {
						return err
					}
				}
				return nil
			})
		})
		c.reportNodes(b)
		c.verify(b, l)
	})
}

// BenchmarkLargeMessages writes and reads n messages of 500 KB.
func BenchmarkLargeMessages(b *testing.B) {
	for _, tls := range []bool{false, true} {
		b.Run(fmt.Sprint("tls=", tls), func(b *testing.B) {
			tenfold(b, 100, func(b *testing.B, n int) {
				c, l := newCluster(b, setup{tls: tls}), load{topic: "orders", n: n, size: large}
				measure(b, n, func() {
					step(b, "write", func() { c.fill(b, l, 8) })
					step(b, "read", func() { c.read(b, l) })
				})
				c.reportNodes(b)
			})
		})
	}
}

// BenchmarkTopics creates n topics of one partition in turn, while another is written to.
func BenchmarkTopics(b *testing.B) {
	tenfold(b, 100, func(b *testing.B, n int) {
		c := newCluster(b, setup{})
		c.createTopic(b, "live", 3)
		// kafka-go's client would read the metadata of all topics after each.
		client, err := kgo.NewClient(kgo.SeedBrokers(c.addrs...))
		must.Succeed(b, err)
		defer client.Close()
		c.probe(b, func() {
			measure(b, n, func() {
				for i := range n {
					req := kmsg.NewPtrCreateTopicsRequest()
					req.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: fmt.Sprint("topic-", i), NumPartitions: 1, ReplicationFactor: 3}}
					resp, err := req.RequestWith(b.Context(), client)
					must.Succeed(b, err)
					must.Succeed(b, kerr.ErrorForCode(resp.Topics[0].ErrorCode))
				}
			})
		})
		c.reportNodes(b)
	})
}
