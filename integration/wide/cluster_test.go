package wide

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/integration/brokerproc"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/internal/tlstest"
	"github.com/onceward/onceward/producer"
)

var quiet = slog.New(slog.DiscardHandler)

// setup says how a cluster differs from the default, which is three processes on plain TCP.
type setup struct {
	tls bool
	// embedded nodes count toward this process's heap and profiles.
	embedded bool
}

// cluster is three nodes on default settings, and so with fsync.
type cluster struct {
	addrs  []string
	dialer *kafka.Dialer
	// nodes is empty for an embedded cluster.
	nodes []*brokerproc.Process
	admin *kafka.Client
}

func newCluster(b *testing.B, s setup) *cluster {
	b.Helper()
	c := &cluster{dialer: &kafka.Dialer{}}
	config := broker.Config{Logger: quiet}
	var flags []string
	if s.tls {
		authority := tlstest.NewAuthority(b)
		server := authority.Issue(b, time.Hour)
		c.dialer.TLS = authority.Client(nil)
		flags = []string{"--tls-cert", server.CertFile, "--tls-key", server.KeyFile}
		var err error
		config.Security.TLS, err = broker.LoadTLS(server.CertFile, server.KeyFile, "")
		must.Succeed(b, err)
	}
	if s.embedded {
		config.Dir = b.TempDir()
		started, err := broker.Start(b.Context(), config)
		must.Succeed(b, err)
		b.Cleanup(func() { must.Succeed(b, started.Close()) })
		c.addrs = started.Addrs()
	} else {
		started := brokerproc.New(b, 3, flags...)
		c.addrs, c.nodes = started.Addrs, started.Nodes
	}
	transport := &kafka.Transport{TLS: c.dialer.TLS, MetadataTTL: time.Hour}
	b.Cleanup(transport.CloseIdleConnections)
	c.admin = &kafka.Client{Addr: kafka.TCP(c.addrs...), Transport: transport, Timeout: time.Minute}
	return c
}

func (c *cluster) createTopic(b *testing.B, name string, partitions int) {
	b.Helper()
	created, err := c.admin.CreateTopics(b.Context(), &kafka.CreateTopicsRequest{
		Topics: []kafka.TopicConfig{{Topic: name, NumPartitions: partitions, ReplicationFactor: 3}},
	})
	must.Succeed(b, err)
	must.Succeed(b, created.Errors[name])
}

// producer fills in how to reach the cluster. The result is closed when the benchmark ends.
func (c *cluster) producer(b *testing.B, config producer.Config) *producer.Producer {
	b.Helper()
	config.Brokers, config.Dialer, config.Logger = c.addrs, c.dialer, quiet
	p, err := producer.New(config)
	must.Succeed(b, err)
	b.Cleanup(func() { must.Succeed(b, p.Close()) })
	return p
}

// consumer fills in how to reach the cluster. The result is closed when the benchmark ends.
func (c *cluster) consumer(b *testing.B, config consumer.Config) *consumer.Consumer {
	b.Helper()
	config.Brokers, config.Dialer, config.Logger = c.addrs, c.dialer, quiet
	member, err := consumer.New(config)
	must.Succeed(b, err)
	b.Cleanup(func() { must.Succeed(b, member.Close()) })
	return member
}

// runUntil feeds h until done is closed, and returns once the member has drained.
func runUntil(b *testing.B, member *consumer.Consumer, h consumer.Handler, done <-chan struct{}) {
	b.Helper()
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	go func() {
		select {
		case <-done:
			cancel()
		case <-ctx.Done():
		}
	}()
	must.Succeed(b, member.Run(ctx, h))
}

// reportNodes reports the sums of the nodes' peak resident memory and open files.
func (c *cluster) reportNodes(b *testing.B) {
	b.Helper()
	var kib, files float64
	for _, node := range c.nodes {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", node.Pid()))
		must.Succeed(b, err)
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		kib += firstNumber(b, peak)
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", node.Pid()))
		must.Succeed(b, err)
		files += float64(len(open))
	}
	b.ReportMetric(kib/1024, "nodes-MiB")
	b.ReportMetric(files, "nodes-files")
}

// cpu is the processor time that the threads of a process have used.
func cpu(b *testing.B, pid int) (used time.Duration) {
	b.Helper()
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	if len(threads) == 0 {
		b.Fatalf("/proc lists no thread of process %d: %v", pid, err)
	}
	for _, thread := range threads {
		stat, err := os.ReadFile(thread)
		must.Succeed(b, err)
		used += time.Duration(firstNumber(b, string(stat)))
	}
	return used
}

func firstNumber(b *testing.B, text string) (number float64) {
	b.Helper()
	_, err := fmt.Sscan(text, &number)
	must.Succeed(b, err)
	return number
}
