package consumer_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/wire"
	"github.com/onceward/onceward/producer"
)

const (
	topic = "orders"
	group = "billing"
	// testTimeout only turns a hang into a failure that says what was awaited.
	testTimeout = time.Minute
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a cluster, a producer and a view of the group, for one test.
type rig struct {
	*brokertest.Cluster
	t        testing.TB
	ctx      context.Context
	admin    *cluster.Client
	producer *producer.Producer
	logs     *logbook
	sent     int
}

// newRig creates the topic, unless partitions is 0.
func newRig(t testing.TB, partitions int) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	r := &rig{Cluster: brokertest.New(t), t: t, ctx: ctx, logs: &logbook{}}
	var err error
	r.admin, err = cluster.New(r.Addrs(), nil)
	r.must(err)
	t.Cleanup(r.admin.Close)
	r.newProducer()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the consumers' log:\n%s", r.logs)
		}
	})
	if partitions > 0 {
		r.must(r.CreateTopic(ctx, topic, partitions))
	}
	return r
}

// newProducer replaces the one that send uses.
func (r *rig) newProducer() {
	p, err := producer.New(producer.Config{Brokers: r.Addrs(), Logger: slog.New(slog.DiscardHandler)})
	r.must(err)
	r.t.Cleanup(func() { _ = p.Close() })
	r.producer = p
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// send stores one message for each key, where "" means none. Their ids count up from "0".
func (r *rig) send(keys ...string) {
	r.t.Helper()
	for _, key := range keys {
		m := kafka.Message{Topic: topic, Value: fmt.Appendf(nil, "%0100d", r.sent)}
		if key != "" {
			m.Key = []byte(key)
		}
		r.must(r.producer.SendAsync(r.ctx, producer.WithID(m, strconv.Itoa(r.sent)), nil))
		r.sent++
	}
	r.must(r.producer.Flush(r.ctx))
}

// keys returns n keys that cycle through so many distinct ones.
func keys(n, distinct int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = "k" + strconv.Itoa(i%distinct)
	}
	return all
}

// consumer fills in what config leaves open, and closes the consumer at the test's end.
func (r *rig) consumer(config consumer.Config) *consumer.Consumer {
	r.t.Helper()
	config.Brokers, config.GroupID = r.Addrs(), cmp.Or(config.GroupID, group)
	if config.Topics == nil {
		config.Topics = []string{topic}
	}
	config.Logger = slog.New(slog.NewTextHandler(r.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
	c, err := consumer.New(config)
	r.must(err)
	r.t.Cleanup(func() { _ = c.Close() })
	return c
}

// running is a call of Run in the background.
type running struct {
	rig    *rig
	cancel context.CancelFunc
	done   chan error
}

func (r *rig) run(c *consumer.Consumer, h consumer.Handler) *running {
	ctx, cancel := context.WithCancel(r.ctx)
	run := &running{rig: r, cancel: cancel, done: make(chan error, 1)}
	go func() { run.done <- c.Run(ctx, h) }()
	return run
}

func (run *running) result() error {
	run.rig.t.Helper()
	return receive(run.rig, run.done, "Run to return")
}

// stop ends Run, which must return nil.
func (run *running) stop() {
	run.rig.t.Helper()
	run.cancel()
	run.rig.must(run.result())
}

func receive[T any](r *rig, c <-chan T, what string) T {
	r.t.Helper()
	select {
	case v := <-c:
		return v
	case <-r.ctx.Done():
		r.t.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}

func (r *rig) fetch(c *consumer.Consumer, n int) []*consumer.Message {
	r.t.Helper()
	messages := make([]*consumer.Message, n)
	for i := range messages {
		var err error
		messages[i], err = c.Fetch(r.ctx)
		r.must(err)
	}
	return messages
}

// until polls for a state that announces itself to nobody, such as the group's offset.
func (r *rig) until(what string, reached func() bool) {
	r.t.Helper()
	for pause := retry.New(time.Millisecond, 20*time.Millisecond); !reached(); {
		if pause.Wait(r.ctx) != nil {
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// askCoordinator repeats an exchange until it returns nil.
func (r *rig) askCoordinator(exchange func(*wire.Conn) error) {
	r.t.Helper()
	r.until("the coordinator answers", func() bool {
		r.admin.Rotate()
		node, err := r.admin.Coordinator(r.ctx, group)
		if err != nil {
			return false
		}
		conn, err := r.admin.Dial(r.ctx, node)
		if err != nil {
			return false
		}
		defer conn.Close()
		return exchange(conn) == nil
	})
}

// committed returns the sum of the group's offsets, where none counts as 0.
func (r *rig) committed() (sum int) {
	r.t.Helper()
	r.askCoordinator(func(conn *wire.Conn) error {
		req := kmsg.NewPtrOffsetFetchRequest()
		req.Group = group
		resp, err := req.RequestWith(r.ctx, conn)
		if err != nil {
			return err
		}
		sum = 0
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				sum += max(int(p.Offset), 0)
			}
		}
		return wire.Error(resp.ErrorCode)
	})
	return sum
}

func (r *rig) wantCommitted(want int) {
	r.t.Helper()
	if got := r.committed(); got != want {
		r.t.Fatalf("the group's offsets add up to %d, want %d", got, want)
	}
}

// awaitNoLag waits until the group's offsets are at the end of all that was sent.
func (r *rig) awaitNoLag() {
	r.t.Helper()
	r.until("the lag is 0", func() bool { return r.committed() == r.sent })
}

// setOffset commits for partition 0 as a tool does, while the group is empty.
func (r *rig) setOffset(offset int64, metadata string) {
	r.t.Helper()
	r.askCoordinator(func(conn *wire.Conn) error {
		req := kmsg.NewPtrOffsetCommitRequest()
		req.Group = group
		req.Topics = []kmsg.OffsetCommitRequestTopic{{
			Topic:      topic,
			Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1, Metadata: &metadata}},
		}}
		resp, err := req.RequestWith(r.ctx, conn)
		if err != nil {
			return err
		}
		return wire.Error(resp.Topics[0].Partitions[0].ErrorCode)
	})
}

func (r *rig) awaitLog(times int, parts ...string) {
	r.t.Helper()
	r.until(fmt.Sprintf("the log has %q %d times", parts, times), func() bool { return r.logs.count(parts...) >= times })
}

// joined is logged once by each member in each generation.
const joined = "joined the group"
