package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/integration/faultproxy"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/integration/redistest"
	"github.com/onceward/onceward/internal/sqlcontract"
	"github.com/onceward/onceward/producer"
)

func order(id, key, value string) kafka.Message {
	m := kafka.Message{Topic: topic, Key: []byte(key), Value: []byte(value)}
	if id == "" {
		return m
	}
	return producer.WithID(m, id)
}

// publish starts a broker that holds messages.
func (r *rig) publish(messages ...kafka.Message) *brokertest.Cluster {
	r.t.Helper()
	cluster := brokertest.New(r.t)
	r.must(cluster.CreateTopic(r.ctx, topic, 4))
	p, err := producer.New(producer.Config{Brokers: cluster.Addrs(), Logger: r.config.Logger})
	r.must(err)
	for _, m := range messages {
		r.must(p.SendAsync(r.ctx, m, nil))
	}
	r.must(errors.Join(p.Flush(r.ctx), p.Close()))
	return cluster
}

// consume runs a member of group until stop is called or it fails.
func (r *rig) consume(cluster *brokertest.Cluster, group string, handler consumer.Handler) (ended <-chan error, stop func()) {
	r.t.Helper()
	c, err := consumer.New(consumer.Config{
		Brokers: cluster.Addrs(), GroupID: group, Topics: []string{topic}, Logger: slog.New(slog.DiscardHandler),
	})
	r.must(err)
	ctx, stop := context.WithCancel(r.ctx)
	r.t.Cleanup(stop)
	return start(func() error { return errors.Join(c.Run(ctx, handler), c.Close()) }), stop
}

func (r *rig) record(ctx context.Context, lease *redisdedup.Lease, m *consumer.Message) error {
	_, err := r.push(string(m.Key)+"="+m.ID())(ctx, lease)
	return err
}

// Two groups on one store stand for an old and a new owner of every partition.
func TestRivalConsumersApplyEachOrderOnceAndInOrder(t *testing.T) {
	t.Parallel()
	const orders, keys = 1000, 40
	random := rand.New(rand.NewPCG(sqlcontract.Seed(t), 0))
	r := newRig(t, redisdedup.Config{})
	var sent []kafka.Message
	want := make(map[string][]string)
	flaky := make(map[string]*atomic.Bool)
	conflicts := int64(0)
	for n := range orders {
		id, key := "order-"+strconv.Itoa(n), strconv.Itoa(random.IntN(keys))
		sent, want[key] = append(sent, order(id, key, "10")), append(want[key], id)
		switch random.IntN(20) {
		case 0, 1:
			sent = append(sent, order(id, key, "10"))
		case 2:
			sent, conflicts = append(sent, order(id, key, "99")), conflicts+1
		case 3:
			flaky[id] = new(atomic.Bool)
		}
	}
	cluster := r.publish(sent...)
	fn := func(ctx context.Context, lease *redisdedup.Lease, m *consumer.Message) error {
		err := r.record(ctx, lease, m)
		if failed := flaky[m.ID()]; failed != nil && !failed.Swap(true) {
			return errors.New("the first attempt fails")
		} else if failed != nil && !lease.MayHaveRun() {
			t.Errorf("the retry of %s was not told of the first attempt", m.ID())
		}
		return err
	}

	proxied, proxy := r.behindProxy(redistest.Options(t))
	for _, n := range []int{100, 400, 700} {
		proxy.Arm(fmt.Sprint(":order-", n, "\r\n"), faultproxy.CutAfter)
	}
	firstEnded, stopFirst := r.consume(cluster, "first", r.Handler(fn))
	secondEnded, stopSecond := r.consume(cluster, "second", proxied.Handler(fn))
	seen := func(guard *redisdedup.Guard) int {
		s := guard.Stats()
		return int(s.Applied + s.Duplicates + s.Conflicts)
	}
	wait.Until(r.t, "both to reach the end", func() bool { return seen(r.Guard) >= len(sent) && seen(proxied) > len(sent) })
	stopFirst()
	stopSecond()
	r.must(errors.Join(wait.Receive(r.t, firstEnded), wait.Receive(r.t, secondEnded)))

	got := make(map[string][]string)
	for _, effect := range r.effects() {
		key, id, _ := strings.Cut(effect, "=")
		got[key] = append(got[key], id)
	}
	for key := range want {
		if !slices.Equal(got[key], want[key]) {
			t.Errorf("key %s has %q; want %q", key, got[key], want[key])
		}
	}
	for _, err := range r.Conflicts(r.ctx) {
		r.must(err)
		conflicts--
	}
	if applied := r.Stats().Applied + proxied.Stats().Applied - 1; applied != orders || conflicts != 0 {
		t.Errorf("%d of %d orders count as applied, and %d conflicts are missing", applied, orders, conflicts)
	}
}

func TestFailingKeyHoldsUpNoOtherAndThenDrainsInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	cluster := r.publish(order("1", "busy", ""), order("2", "busy", ""), order("3", "other", ""), order("4", "other", ""))
	var (
		failures atomic.Int64
		healed   atomic.Bool
	)
	ended, stop := r.consume(cluster, "mailer", r.Handler(func(ctx context.Context, lease *redisdedup.Lease, m *consumer.Message) error {
		if m.ID() == "1" && !healed.Load() {
			failures.Add(1)
			return errors.New("the mail server is down")
		}
		return r.record(ctx, lease, m)
	}))
	wait.Until(r.t, "the other key to pass", func() bool { return r.Stats().Applied == 2 && failures.Load() > 2 })
	healed.Store(true)
	wait.Until(r.t, "the busy key to drain", func() bool { return r.Stats().Applied == 4 })
	stop()
	r.must(wait.Receive(r.t, ended))
	r.wantEffects("other=3", "other=4", "busy=1", "busy=2")
}

func TestMessageWithoutAnIDEndsRunAndStaysUncommitted(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	cluster := r.publish(order("1", "k", ""), order("", "k", ""), order("3", "k", ""))
	for range 2 {
		ended, _ := r.consume(cluster, "mailer", r.Handler(r.record))
		r.wantError(wait.Receive(r.t, ended), consumer.ErrNoID)
	}
	r.wantEffects("k=1")
}

func TestPartlyAppliedMessageEndsRunUntilItIsDiscarded(t *testing.T) {
	t.Parallel()
	r := newRig(t, redisdedup.Config{})
	cluster := r.publish(order("1", "k", ""), order("2", "k", ""))
	fn := func(ctx context.Context, lease *redisdedup.Lease, m *consumer.Message) error {
		if m.ID() == "1" {
			_, err := r.wrongType(ctx, lease)
			return err
		}
		return r.record(ctx, lease, m)
	}
	for range 2 {
		ended, _ := r.consume(cluster, "mailer", r.Handler(fn))
		r.wantError(wait.Receive(r.t, ended), redisdedup.ErrPartlyApplied)
	}
	r.must(r.Discard(r.ctx, topic, "1"))
	ended, stop := r.consume(cluster, "mailer", r.Handler(fn))
	wait.Until(r.t, "the next message", func() bool { return r.Stats().Applied == 1 })
	stop()
	r.must(wait.Receive(r.t, ended))
	r.wantEffects("first", "k=2")

	var statuses []dedup.Status
	config := consumer.Config{Brokers: cluster.Addrs(), GroupID: "mailer", Topics: []string{topic}}
	for finding, err := range dedup.Audit(r.ctx, r.Guard, config, consumer.Range{Topic: topic}) {
		r.must(err)
		statuses = append(statuses, finding.Status)
	}
	if want := []dedup.Status{dedup.Discarded, dedup.Applied}; !slices.Equal(statuses, want) {
		t.Errorf("the audit says %v; want %v", statuses, want)
	}
}
