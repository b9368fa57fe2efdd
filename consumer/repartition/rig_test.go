package repartition_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"
	"go.uber.org/goleak"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/consumer/repartition"
	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/producer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var quiet = slog.New(slog.DiscardHandler)

// rig is a cluster with the topic "src".
type rig struct {
	*brokertest.Cluster
	t      *testing.T
	ctx    context.Context
	admin  *admin.Client
	client *cluster.Client
	sent   int
}

func newRig(t *testing.T, partitions int, settings map[string]string) *rig {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	r := &rig{Cluster: brokertest.New(t), t: t, ctx: ctx}
	var err error
	r.admin, err = admin.New(r.Addrs(), nil)
	r.must(err)
	t.Cleanup(r.admin.Close)
	r.client, err = cluster.New(r.Addrs(), nil)
	r.must(err)
	t.Cleanup(r.client.Close)
	r.create("src", partitions, settings)
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// create returns once every node knows the topic.
func (r *rig) create(name string, partitions int, settings map[string]string) {
	r.t.Helper()
	r.must(r.admin.CreateTopic(r.ctx, admin.NewTopic{Name: name, Partitions: int32(partitions), Replicas: 3, Settings: settings}))
	_, err := r.Leader(r.ctx, name, partitions-1)
	r.must(err)
}

func (r *rig) config(partitions int) repartition.Config {
	return repartition.Config{Brokers: r.Addrs(), Source: "src", Destination: "dst", Partitions: partitions, Logger: quiet}
}

func (r *rig) producer(config producer.Config) *producer.Producer {
	config.Brokers, config.Logger = r.Addrs(), quiet
	p, err := producer.New(config)
	r.must(err)
	r.t.Cleanup(func() { _ = p.Close() })
	return p
}

var asAddressed = kafka.BalancerFunc(func(m kafka.Message, _ ...int) int { return m.Partition })

func (r *rig) put(config producer.Config, messages ...kafka.Message) {
	r.t.Helper()
	p := r.producer(config)
	for _, m := range messages {
		r.must(p.SendAsync(r.ctx, m, nil))
	}
	r.must(p.Flush(r.ctx))
}

// orders returns messages for "src" with ids of their own, on 23 keys. Every fifth has none.
func (r *rig) orders(count int) (messages []kafka.Message) {
	for range count {
		r.sent++
		m := kafka.Message{Topic: "src", Value: fmt.Append(nil, "order ", r.sent), Time: time.UnixMilli(int64(1e12 + r.sent))}
		if r.sent%5 != 0 {
			m.Key = fmt.Append(nil, "customer-", r.sent%23)
		}
		messages = append(messages, producer.WithID(m, fmt.Sprint(r.sent)))
	}
	return messages
}

func (r *rig) send(count int) { r.t.Helper(); r.put(producer.Config{}, r.orders(count)...) }

func (r *rig) scan(topic string, id func(*consumer.Message) (string, error)) (messages []*consumer.Message) {
	r.t.Helper()
	for m, err := range consumer.Scan(r.ctx, consumer.Config{Brokers: r.Addrs(), MessageID: id, Logger: quiet}, consumer.Range{Topic: topic}) {
		r.must(err)
		messages = append(messages, m.Message)
	}
	return messages
}

func (r *rig) shuffle(config repartition.Config) repartition.Progress {
	r.t.Helper()
	progress, err := repartition.Shuffle(r.ctx, config)
	r.must(err)
	return progress
}

// follow starts a Shuffle that follows, and returns once that has copied count messages in all.
func (r *rig) follow(config repartition.Config, count int64) *follower {
	ctx, stop := context.WithCancel(r.ctx)
	f := &follower{rig: r, stop: stop, latest: make(chan int64, 1), ended: make(chan struct{})}
	config.Follow, config.OnProgress = true, func(p repartition.Progress) {
		select {
		case <-f.latest:
		default:
		}
		f.latest <- p.Messages
	}
	go func() {
		defer close(f.ended)
		_, f.err = repartition.Shuffle(ctx, config)
	}()
	r.t.Cleanup(func() { stop(); <-f.ended })
	f.await(count)
	return f
}

type follower struct {
	*rig
	stop   context.CancelFunc
	latest chan int64
	ended  chan struct{}
	err    error
}

func (f *follower) await(count int64) {
	f.t.Helper()
	for copied := int64(-1); copied < count; {
		select {
		case copied = <-f.latest:
		case <-f.ended:
			f.t.Fatalf("the copy ended before message %d: %v", count, f.err)
		}
	}
}

func (f *follower) result() error { <-f.ended; return f.err }

// wantCopy checks that dst has the messages of src once each, whole and with their
// identity, and those of each key in order and where a producer would put them.
func (r *rig) wantCopy(dst string, partitions int) {
	r.t.Helper()
	view := func(m *consumer.Message) string {
		own := slices.DeleteFunc(append([]kafka.Header{}, m.Headers...), func(h kafka.Header) bool { return strings.HasPrefix(h.Key, "onceward-") })
		return fmt.Sprintf("%s %s %q %t %d %#v", m.FirstTopic(), m.ID(), m.Value, m.Value == nil, m.Time.UnixMilli(), own)
	}
	byKey := func(messages []*consumer.Message) map[string][]string {
		lists := map[string][]string{}
		for _, m := range messages {
			key := fmt.Sprintf("%q %t", m.Key, m.Key == nil)
			lists[key] = append(lists[key], view(m))
		}
		slices.Sort(lists[`"" true`])
		return lists
	}
	want, copies := byKey(r.scan("src", consumer.ByPosition)), r.scan(dst, consumer.ByPosition)
	if diff := cmp.Diff(want, byKey(copies)); diff != "" || len(want) == 0 {
		r.t.Fatalf("the copy of the keys %v differs:\n%.3000s", slices.Collect(maps.Keys(want)), diff)
	}
	numbers := make([]int, partitions)
	for i := range numbers {
		numbers[i] = i
	}
	for _, m := range copies {
		if home := (kafka.Murmur2Balancer{}).Balance(m.Message, numbers...); m.Key != nil && m.Partition != home {
			r.t.Fatalf("key %q is in partition %d, not %d", m.Key, m.Partition, home)
		}
	}
}

func (r *rig) wantRefusal(config repartition.Config, kind error, words string) {
	r.t.Helper()
	_, err := repartition.Shuffle(r.ctx, config)
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		r.t.Errorf("got %v, want %v with %q", err, kind, words)
	}
}
