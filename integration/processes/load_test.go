// Package processes_test runs the onceward command in real processes, under load and signals.
package processes_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/producer"
)

const (
	topic      = "orders"
	partitions = 6
	// burst is how many messages a partition has on their way at once.
	burst = 8
)

func logger(t testing.TB) *slog.Logger {
	return slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// sender queues one message, and calls done with its outcome.
type sender func(ctx context.Context, partition int, value []byte, done func(error))

func ourProducer(t testing.TB, addrs []string) sender {
	byKey := kafka.BalancerFunc(func(m kafka.Message, _ ...int) int { return int(m.Key[0]) })
	p, err := producer.New(producer.Config{Brokers: addrs, Balancer: byKey, Logger: logger(t)})
	must.Succeed(t, err)
	t.Cleanup(func() { _ = p.Close() }) // each send has had its own outcome
	return func(ctx context.Context, partition int, value []byte, done func(error)) {
		m := kafka.Message{Topic: topic, Key: []byte{byte(partition)}, Value: value}
		if err := p.SendAsync(ctx, m, func(_ kafka.Message, err error) { done(err) }); err != nil {
			done(err)
		}
	}
}

func franzGo(t testing.TB, addrs []string) sender {
	client, err := kgo.NewClient(kgo.SeedBrokers(addrs...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(250*time.Millisecond))
	must.Succeed(t, err)
	t.Cleanup(client.Close)
	return func(ctx context.Context, partition int, value []byte, done func(error)) {
		client.Produce(ctx, &kgo.Record{Topic: topic, Partition: int32(partition), Value: value}, func(_ *kgo.Record, err error) { done(err) })
	}
}

// load writes 0, 1, 2 and so on to each partition while a group reads along. So
// if nothing is lost, doubled or out of order, each value equals its offset.
type load struct {
	t       testing.TB
	admin   *cluster.Client
	writers sync.WaitGroup
	stop    chan struct{}

	mu           sync.Mutex
	acknowledged [partitions]int64
	read         [partitions]int64
	longestStall time.Duration
}

func startLoad(t testing.TB, addrs []string, connect func(testing.TB, []string) sender) *load {
	ctx, cancel := context.WithCancel(wait.Context(t))
	admin, err := cluster.New(addrs, nil)
	must.Succeed(t, err)
	t.Cleanup(admin.Close)
	must.Succeed(t, admin.CreateTopic(ctx, topic, partitions))
	l, send := &load{t: t, admin: admin, stop: make(chan struct{})}, connect(t, addrs)
	for partition := range partitions {
		l.writers.Go(func() { l.write(ctx, send, partition) })
	}
	reader, err := consumer.New(consumer.Config{Brokers: addrs, GroupID: "billing", Topics: []string{topic}, Logger: logger(t)})
	must.Succeed(t, err)
	var reading sync.WaitGroup
	reading.Go(func() {
		if err := reader.Run(ctx, consumer.HandlerFunc(l.check)); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		cancel()
		l.writers.Wait()
		reading.Wait()
		must.Succeed(t, reader.Close())
	})
	l.advance()
	return l
}

func (l *load) write(ctx context.Context, send sender, partition int) {
	outcomes := make(chan error, burst)
	for next := int64(0); ; {
		select {
		case <-l.stop:
			return
		case <-time.After(time.Millisecond): // which leaves the machine some room
		}
		start := time.Now()
		for range burst {
			send(ctx, partition, strconv.AppendInt(nil, next, 10), func(err error) { outcomes <- err })
			next++
		}
		for range burst {
			if err := <-outcomes; err != nil {
				l.t.Errorf("a send to partition %d failed: %v", partition, err)
				return
			}
		}
		l.mu.Lock()
		l.acknowledged[partition], l.longestStall = next, max(l.longestStall, time.Since(start))
		l.mu.Unlock()
	}
}

// check allows a message to come again, as it may after its commit has failed.
func (l *load) check(_ context.Context, m *consumer.Message) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if string(m.Value) != strconv.FormatInt(m.Offset, 10) || m.Offset > l.read[m.Partition] {
		return consumer.Permanent(fmt.Errorf("partition %d has %s at offset %d, after %d messages", m.Partition, m.Value, m.Offset, l.read[m.Partition]))
	}
	l.read[m.Partition] = max(l.read[m.Partition], m.Offset+1)
	return nil
}

// until waits for reached to hold of each partition. It is called under the lock.
func (l *load) until(what string, reached func(partition int) bool) {
	l.t.Helper()
	wait.For(l.t, what, func(context.Context) error {
		if l.t.Failed() {
			l.t.FailNow()
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		for partition := range partitions {
			if !reached(partition) {
				return fmt.Errorf("acknowledged %v, read %v", l.acknowledged, l.read)
			}
		}
		return nil
	})
}

// advance waits until each partition has stored, and given to the group, messages sent after the call.
func (l *load) advance() {
	l.t.Helper()
	l.mu.Lock()
	before := l.acknowledged
	l.mu.Unlock()
	l.until("every partition to move", func(p int) bool { return min(l.acknowledged[p], l.read[p]) > before[p]+2*burst })
}

// finish stops the writers, and checks that the log has just what was acknowledged.
func (l *load) finish() {
	l.t.Helper()
	close(l.stop)
	l.writers.Wait()
	l.until("the group to read all", func(p int) bool { return l.read[p] == l.acknowledged[p] })
	l.t.Log("acknowledged and read:", l.acknowledged)
}

// awaitLeading makes sure that a fault of the node will hit a leader.
func (l *load) awaitLeading(node int) {
	l.t.Helper()
	wait.For(l.t, fmt.Sprint("node ", node, " to lead"), func(ctx context.Context) error {
		if err := l.admin.Refresh(ctx, topic); err != nil {
			return err
		}
		leaders := map[int]bool{}
		for _, p := range l.admin.Topic(topic).Partitions {
			leaders[int(p.Leader)] = true
		}
		if !leaders[node] {
			return fmt.Errorf("the leaders are %v", slices.Sorted(maps.Keys(leaders)))
		}
		return nil
	})
}
