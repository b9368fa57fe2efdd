package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

// instruments makes those of one client, and gathers the errors of doing so.
type instruments struct {
	meter    metric.Meter
	logger   *slog.Logger
	observed []metric.Observable
	problems []error
}

func newInstruments(provider metric.MeterProvider, logger *slog.Logger) *instruments {
	if provider == nil {
		provider = noop.MeterProvider{}
	}
	return &instruments{meter: provider.Meter(scopeName, metric.WithSchemaURL(semconv.SchemaURL)), logger: logger}
}

func (in *instruments) err() error {
	if err := errors.Join(in.problems...); err != nil {
		return fmt.Errorf("Config.MeterProvider: %w", err)
	}
	return nil
}

func (in *instruments) counter(name, unit, description string) metric.Int64Counter {
	made, err := in.meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
	in.problems = append(in.problems, err)
	return made
}

// duration has the buckets that the conventions advise, and three for work that is faster.
func (in *instruments) duration(name, description string) metric.Float64Histogram {
	made, err := in.meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
		metric.WithExplicitBucketBoundaries(0.0001, 0.0005, 0.001, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10))
	in.problems = append(in.problems, err)
	return made
}

// share is an amount to which each client adds its own.
func (in *instruments) share(name, unit, description string) metric.Int64Observable {
	made, err := in.meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
	in.note(made, err)
	return made
}

// gauge is an amount that all clients see alike, so that theirs must not be added up.
func (in *instruments) gauge(name, unit, description string) metric.Int64Observable {
	made, err := in.meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
	in.note(made, err)
	return made
}

func (in *instruments) age(name, description string) metric.Float64Observable {
	made, err := in.meter.Float64ObservableGauge(name, metric.WithUnit("s"), metric.WithDescription(description))
	in.note(made, err)
	return made
}

func (in *instruments) note(made metric.Observable, err error) {
	in.observed, in.problems = append(in.observed, made), append(in.problems, err)
}

// watch has observe called at each collection until ctx ends. An SDK holds a lock
// of its own while it collects, so the caller must hold none that observe takes.
func (in *instruments) watch(ctx context.Context, observe func(context.Context, metric.Observer)) {
	registration, err := in.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		observe(ctx, o)
		return nil
	}, in.observed...)
	if err != nil {
		in.logger.Warn("Config.MeterProvider refuses to observe some metrics", "error", err)
	}
	if registration == nil {
		return
	}
	<-ctx.Done()
	if err := registration.Unregister(); err != nil {
		in.logger.Warn("Config.MeterProvider goes on observing metrics", "error", err)
	}
}

// ageAt is how old, in seconds, something from since was at now. It is 0 for the
// zero time, and for one from a clock that is ahead.
func ageAt(now, since time.Time) float64 {
	if since.IsZero() {
		return 0
	}
	return max(now.Sub(since).Seconds(), 0)
}
