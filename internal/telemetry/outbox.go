package telemetry

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"
)

// Outbox is the telemetry of an outbox and its relays.
type Outbox struct {
	instruments                   *instruments
	name                          metric.MeasurementOption
	sent, failed, buckets, unsent metric.Int64Observable
	age                           metric.Float64Observable
}

// NewOutbox returns nil if provider is nil.
func NewOutbox(provider metric.MeterProvider, logger *slog.Logger, name string) (*Outbox, error) {
	if provider == nil {
		return nil, nil
	}
	in := newInstruments(provider, logger)
	return &Outbox{
		instruments: in,
		name:        metric.WithAttributes(outboxKey.String(text(name))),
		sent:        in.total("onceward.outbox.sent", "{message}", "Rows that the brokers acknowledged to a relay."),
		failed:      in.total("onceward.outbox.retries", "{failure}", "Times that a relay stopped at a failure, to try again."),
		buckets:     in.share("onceward.outbox.buckets", "{bucket}", "Buckets of keys that a relay holds."),
		unsent:      in.gauge("onceward.outbox.unsent", "{message}", "Committed rows that are not yet sent and deleted."),
		age:         in.age("onceward.outbox.age", "How long the oldest unsent row has waited."),
	}, in.err()
}

// RelayStats is the work of one relay.
type RelayStats struct {
	Sent, Failed int64
	Buckets      int
}

// Backlog sums up the unsent rows. Oldest is zero if there is none.
type Backlog struct {
	Count  int64
	Oldest time.Time
}

// Watch reports on a relay and its outbox until ctx ends.
func (b *Outbox) Watch(ctx context.Context, stats func() RelayStats, backlog func(context.Context) (Backlog, error)) {
	unsent := newSampler(ctx, b.instruments.logger, backlog)
	defer unsent.wait()
	b.instruments.watch(ctx, func(ctx context.Context, o metric.Observer) {
		now := stats()
		o.ObserveInt64(b.sent, now.Sent, b.name)
		o.ObserveInt64(b.failed, now.Failed, b.name)
		o.ObserveInt64(b.buckets, int64(now.Buckets), b.name)
		if read, ok := unsent.get(ctx); ok {
			o.ObserveInt64(b.unsent, read.value.Count, b.name)
			o.ObserveFloat64(b.age, ageAt(read.at, read.value.Oldest), b.name)
		}
	})
}
