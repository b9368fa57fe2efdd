// The race detector allocates on its own account.

//go:build !race

package telemetry_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/telemetry"
	"github.com/onceward/onceward/producer"
)

// The brokers share the process and allocate for each request, so the bound is
// half an allocation for each message. Run has one more, for the slice that a Handler gets.
func TestNoAllocationForAMessageWithoutProviders(t *testing.T) {
	const n = 100_000
	r := newRig(t)
	ctx, _ := r.request()
	p, c := r.producer(producer.Config{}), r.consumer("orders", consumer.Config{})
	msg := kafka.Message{Topic: "orders", Key: []byte("customer-1")}
	if got := testing.AllocsPerRun(n-1, func() { r.must(p.SendAsync(ctx, msg, nil)) }); got != 0 {
		t.Errorf("SendAsync allocates %v times", got)
	}
	r.must(p.Flush(ctx))

	var (
		handled       atomic.Int64
		before, after runtime.MemStats
	)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	runtime.ReadMemStats(&before)
	r.must(c.Run(ctx, consumer.HandlerFunc(func(context.Context, *consumer.Message) error {
		if handled.Add(1) == n {
			cancel()
		}
		return nil
	})))
	runtime.ReadMemStats(&after)
	if got := after.Mallocs - before.Mallocs; handled.Load() != n || got >= n+n/2 {
		t.Errorf("Run allocates %d times for %d messages", got, handled.Load())
	}
}

// A message that escaped to the heap for the sake of telemetry would cost Send one
// allocation more than SendAsync. Both are refused here, so that no request adds its own.
func TestSendKeepsItsMessageOnTheStack(t *testing.T) {
	r := newRig(t)
	p, msg := r.producer(producer.Config{}), order("", "")
	send := testing.AllocsPerRun(1000, func() { _ = p.Send(r.ctx, msg) })
	if async := testing.AllocsPerRun(1000, func() { _ = p.SendAsync(r.ctx, msg, nil) }); send != async {
		t.Errorf("Send allocates %v times, and SendAsync %v", send, async)
	}
}

func TestNoAllocationInAStoreOrTheOutboxWithoutATrace(t *testing.T) {
	ctx, msg, calls := t.Context(), order("order-7", ""), 0
	got := testing.AllocsPerRun(100, func() {
		telemetry.From(ctx).Withheld(ctx, telemetry.Delivery{Message: &msg}, "billing", telemetry.Duplicate)
		(*telemetry.Store)(nil).Do(ctx, "tenant", "order-7", func(context.Context) telemetry.Answer {
			calls++
			return telemetry.Answer{}
		})
		_ = telemetry.From(ctx).Handle(ctx, telemetry.Process, telemetry.Delivery{Message: &msg}, func(ctx context.Context) error {
			calls += len(telemetry.Carry(ctx, msg.Headers))
			return nil
		})
	})
	if got != 0 || calls != 2*101 {
		t.Errorf("%v allocations, %d calls", got, calls)
	}
}
