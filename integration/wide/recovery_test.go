package wide

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/integration/brokerproc"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/producer"
)

func stop(b *testing.B, signal syscall.Signal, nodes ...*brokerproc.Process) {
	b.Helper()
	for _, node := range nodes {
		must.Succeed(b, node.Signal(signal))
	}
	for _, node := range nodes {
		if err := node.Wait(b.Context()); signal != syscall.SIGKILL {
			must.Succeed(b, err)
		}
	}
}

// start returns once the nodes are in sync.
func start(b *testing.B, nodes ...*brokerproc.Process) {
	b.Helper()
	for _, node := range nodes {
		must.Succeed(b, node.Start())
	}
	for _, node := range nodes {
		_, err := node.Ready(b.Context())
		must.Succeed(b, err)
	}
}

// megabytes is a load that takes up n MB in each replica.
func megabytes(n int) load { return load{topic: "orders", n: n * 100, size: 10_000} }

// BenchmarkRestart stops and starts three nodes that each hold n MB, which are in the page cache.
func BenchmarkRestart(b *testing.B) {
	for _, partitions := range []int{8, 1000} {
		b.Run(fmt.Sprint("partitions=", partitions), func(b *testing.B) {
			tenfold(b, 34, func(b *testing.B, n int) { restart(b, megabytes(n), partitions) })
		})
	}
}

// BenchmarkTenGigabytes is BenchmarkRestart on that much log in all.
func BenchmarkTenGigabytes(b *testing.B) {
	for _, partitions := range []int{8, 1000} {
		b.Run(fmt.Sprint("partitions=", partitions), func(b *testing.B) {
			restart(b, load{topic: "orders", n: 3400e6 / large, size: large}, partitions)
		})
	}
}

func restart(b *testing.B, l load, partitions int) {
	c := newCluster(b, setup{})
	step(b, "fill", func() { c.fill(b, l, partitions) })
	measure(b, l.n, func() {
		stop(b, syscall.SIGKILL, c.nodes...)
		step(b, "after-kill", func() { start(b, c.nodes...) })
		step(b, "stop", func() { stop(b, syscall.SIGTERM, c.nodes...) })
		step(b, "after-stop", func() { start(b, c.nodes...) })
	})
	c.reportNodes(b)
	step(b, "read", func() { c.verify(b, l) })
}

// probe sends one message after another to the topic "live" while work runs, and reports how long they took.
func (c *cluster) probe(b *testing.B, work func()) {
	b.Helper()
	p, l := c.producer(b, producer.Config{}), load{topic: "live", size: small}
	var took []time.Duration
	send := func() error {
		began := time.Now()
		err := p.Send(b.Context(), l.message(l.n))
		l.n, took = l.n+1, append(took, time.Since(began))
		return err
	}
	for range 20 {
		must.Succeed(b, send())
	}
	took = nil
	done, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			err := send()
			select {
			case <-done:
			default:
				if err == nil {
					continue
				}
			}
			ended <- err
			return
		}
	}()
	work()
	close(done)
	must.Succeed(b, <-ended)
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "send-p50-ms")
	b.ReportMetric(took[len(took)-1].Seconds()*1000, "send-max-ms")
	c.verify(b, l)
}

// BenchmarkDeepRead reads n MB from the start of a topic, while another is written to.
func BenchmarkDeepRead(b *testing.B) {
	tenfold(b, 100, func(b *testing.B, n int) {
		c, l := newCluster(b, setup{}), megabytes(n)
		c.fill(b, l, 2)
		c.createTopic(b, "live", 3)
		c.probe(b, func() { measure(b, n, func() { c.read(b, l) }) })
		c.reportNodes(b)
	})
}

// BenchmarkFollowerCatchUp starts a node that has missed n MB, while another topic is written to.
func BenchmarkFollowerCatchUp(b *testing.B) {
	tenfold(b, 100, func(b *testing.B, n int) {
		c, l := newCluster(b, setup{}), megabytes(n)
		c.createTopic(b, l.topic, 2)
		c.createTopic(b, "live", 3)
		stop(b, syscall.SIGTERM, c.nodes[2])
		l.send(b, c.producer(b, producer.Config{}))
		c.probe(b, func() { measure(b, n, func() { start(b, c.nodes[2]) }) })
		c.reportNodes(b)
		stop(b, syscall.SIGTERM, c.nodes[0])
		c.verify(b, l)
	})
}

// BenchmarkFailover ends a node and starts it again, in a cluster that holds n partitions besides the ones written to.
func BenchmarkFailover(b *testing.B) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		b.Run(signal.String(), func(b *testing.B) {
			tenfold(b, 100, func(b *testing.B, n int) {
				c, l := newCluster(b, setup{}), load{topic: "orders", n: 5 * n, size: small}
				c.fill(b, l, n)
				c.createTopic(b, "live", 3)
				c.probe(b, func() {
					measure(b, n, func() {
						step(b, "stop", func() { stop(b, signal, c.nodes[0]) })
						step(b, "read", func() { c.verify(b, l) })
						step(b, "rejoin", func() { start(b, c.nodes[0]) })
					})
				})
			})
		})
	}
}

// BenchmarkStartAndStop times each way to get an empty cluster, and to end it.
func BenchmarkStartAndStop(b *testing.B) {
	type started interface{ Close() error }
	ways := map[string]func(b *testing.B) started{
		"Start": func(b *testing.B) started {
			c, err := broker.Start(b.Context(), broker.Config{Dir: b.TempDir(), Logger: quiet})
			must.Succeed(b, err)
			return c
		},
		"brokertest": func(b *testing.B) started { return brokertest.New(b) },
	}
	for name, way := range ways {
		b.Run(name, func(b *testing.B) {
			var c started
			step(b, "start", func() { c = way(b) })
			step(b, "stop", func() { must.Succeed(b, c.Close()) })
		})
	}
	b.Run("command", func(b *testing.B) {
		_, err := brokerproc.Build()
		must.Succeed(b, err)
		var node *brokerproc.Process
		step(b, "start", func() { node, _ = brokerproc.Run(b, "--dir", b.TempDir(), "--listen", "127.0.0.1:0") })
		step(b, "stop", func() { stop(b, syscall.SIGTERM, node) })
	})
}
