package telemetry

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"
)

// Outbox is the telemetry of an outbox and its relays.
type Outbox struct {
	instruments     *instruments
	name            metric.MeasurementOption
	sent, failed    metric.Int64Counter
	buckets, unsent metric.Int64Observable
	age             metric.Float64Observable
}

// NewOutbox returns nil if provider is nil.
func NewOutbox(provider metric.MeterProvider, logger *slog.Logger, name string) (*Outbox, error) {
	if provider == nil {
		return nil, nil
	}
	in := newInstruments(provider, logger)
	b := &Outbox{
		instruments: in,
		name:        metric.WithAttributes(outboxKey.String(text(name))),
		sent:        in.counter("onceward.outbox.sent", "{message}", "Rows that the brokers acknowledged to a relay."),
		failed:      in.counter("onceward.outbox.retries", "{failure}", "Times that a relay stopped at a failure, to try again."),
		buckets:     in.share("onceward.outbox.buckets", "{bucket}", "Buckets of keys that a relay holds."),
		unsent:      in.gauge("onceward.outbox.unsent", "{message}", "Committed rows that are not yet sent and deleted."),
		age:         in.age("onceward.outbox.age", "How long the oldest unsent row has waited."),
	}
	if err := in.err(); err != nil {
		return nil, err
	}
	b.Count(0, 0) // an alert on a counter's increase misses the first, unless it has seen a 0
	return b, nil
}

// Count adds rows that a relay has sent, and times that it failed. It does nothing if b is nil.
func (b *Outbox) Count(sent, failed int64) {
	if b != nil {
		b.sent.Add(context.Background(), sent, b.name)
		b.failed.Add(context.Background(), failed, b.name)
	}
}

// Backlog sums up the unsent rows. Oldest is zero if there is none.
type Backlog struct {
	Messages int64
	Oldest   time.Time
}

// Watch reports on a relay and its outbox until ctx ends.
func (b *Outbox) Watch(ctx context.Context, buckets func() int, backlog func(context.Context) (Backlog, error)) {
	unsent := newSampler(ctx, b.instruments.logger, backlog)
	defer unsent.wait()
	b.instruments.watch(ctx, func(ctx context.Context, o metric.Observer) {
		o.ObserveInt64(b.buckets, int64(buckets()), b.name)
		if read, ok := unsent.get(ctx); ok {
			o.ObserveInt64(b.unsent, read.value.Messages, b.name)
			o.ObserveFloat64(b.age, ageAt(read.at, read.value.Oldest), b.name)
		}
	})
}
