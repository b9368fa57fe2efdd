package consumer

import (
	"context"

	"github.com/onceward/onceward/internal/telemetry"
	"github.com/onceward/onceward/producer"
)

func (c Config) providers() telemetry.Providers {
	return telemetry.Providers{Tracer: c.TracerProvider, Meter: c.MeterProvider, Propagator: c.Propagator}
}

// Trace calls f with m and returns its error. With a Config.TracerProvider the call
// has a span in the trace of m's sender, and with a MeterProvider it is timed.
//
// A HandlerFunc, the stores' handlers and Transform do this themselves. Trace is
// for a loop around Fetch, and for a Handle method of your own that calls none of them.
func (c *Consumer) Trace(ctx context.Context, m *Message, f HandlerFunc) error {
	return f.traced(c.telemetry)(ctx, m)
}

// traced returns f itself if t is nil.
func (f HandlerFunc) traced(t *telemetry.Consumer) HandlerFunc {
	if t == nil {
		return f
	}
	return func(ctx context.Context, m *Message) error {
		d := telemetry.Delivery{Message: &m.Message, ID: m.id, Attempt: m.attempt}
		return t.Handle(ctx, telemetry.Process, d, func(ctx context.Context) error { return f(ctx, m) })
	}
}

// untraced is a HandlerFunc that does not search its context for telemetry at each message.
type untraced struct{ HandlerFunc }

func (u untraced) Handle(ctx context.Context, run []*Message) []error { return u.each(ctx, run) }

type transformFunc = func(context.Context, *producer.Tx, *Message) error

func (c *Consumer) observedTransform(f transformFunc) transformFunc {
	return func(ctx context.Context, tx *producer.Tx, m *Message) error {
		return c.Trace(ctx, m, func(ctx context.Context, m *Message) error { return f(ctx, tx, m) })
	}
}

// count adds what the notes tell of to the metrics.
func (c *Consumer) count(notes []note) {
	if c.telemetry == nil {
		return
	}
	for _, n := range notes {
		switch n.text {
		case retryNote, parkFailedNote:
			c.telemetry.Retried(n.message.Topic)
		case deadNote:
			c.telemetry.DeadLettered(n.message.Topic)
		}
	}
}

// observe reports Health and Lag until Close.
func (c *Consumer) observe() {
	health := func() telemetry.Health {
		h, failing := c.Health(), map[telemetry.Partition]int{}
		for _, p := range h.Partitions {
			failing[telemetry.Partition(p.Partition)] = p.Failing
		}
		return telemetry.Health{Unhealthy: h.Err != nil, Failing: failing}
	}
	// The ends that came with fetched messages would not do: a partition that is stuck fetches nothing.
	c.telemetry.Watch(c.life, health, func(ctx context.Context) (map[telemetry.Partition]int64, error) {
		all, err := c.Lag(ctx)
		lag := make(map[telemetry.Partition]int64, len(all))
		for p, behind := range all {
			lag[telemetry.Partition(p)] = behind
		}
		return lag, err
	})
}
