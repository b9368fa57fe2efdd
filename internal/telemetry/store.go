package telemetry

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
)

// Outcome is what a store made of a message.
type Outcome int

// These are the counts of dedup.Stats.
const (
	Applied Outcome = iota
	Duplicate
	Conflict
	Parked
	// Outcomes is how many there are.
	Outcomes
)

var outcomeNames = [Outcomes]string{Applied: "applied", Duplicate: "duplicate", Conflict: "conflict", Parked: "parked"}

func (o Outcome) attribute() attribute.KeyValue { return outcomeKey.String(outcomeNames[o]) }

// Store is the telemetry of a dedup store. A store is never closed, so nothing
// could unregister an observer of its counts: they are added as they happen.
type Store struct {
	tracer                    trace.Tracer // nil without a TracerProvider
	store                     string
	instruments               *instruments
	name                      metric.MeasurementOption
	outcomes                  [Outcomes]metric.Int64Counter
	messages, keys, permanent metric.Int64Observable
	age                       metric.Float64Observable
}

// NewStore returns nil if providers has none.
func NewStore(providers Providers, logger *slog.Logger, name string) (*Store, error) {
	if providers.unused() {
		return nil, nil
	}
	in := newInstruments(providers.Meter, logger)
	s := &Store{
		tracer:      providers.tracing().tracer,
		store:       text(name),
		instruments: in,
		name:        metric.WithAttributes(storeKey.String(text(name))),
		outcomes: [...]metric.Int64Counter{
			Applied:   in.counter("onceward.dedup.applied", "{message}", "Messages and requests that took effect."),
			Duplicate: in.counter("onceward.dedup.duplicates", "{message}", "Copies that were stopped."),
			Conflict:  in.counter("onceward.dedup.conflicts", "{message}", "Deliveries that reused an id with other content."),
			Parked:    in.counter("onceward.dedup.parked", "{message}", "Messages that were parked, or left partly applied."),
		},
		messages:  in.gauge("onceward.parked.messages", "{message}", "Messages that are parked now."),
		keys:      in.gauge("onceward.parked.keys", "{key}", "Keys that have parked messages."),
		permanent: in.gauge("onceward.parked.permanent", "{message}", "Parked messages that wait for a person."),
		age:       in.age("onceward.parked.age", "How long the oldest parked message has waited."),
	}
	if err := in.err(); err != nil {
		return nil, err
	}
	// An alert on a counter's increase misses the first, unless it has seen a 0.
	for _, counter := range s.outcomes {
		counter.Add(context.Background(), 0, s.name)
	}
	return s, nil
}

// Count adds messages that had an outcome. It does nothing if s is nil.
func (s *Store) Count(outcome Outcome, messages int64) {
	if s != nil && messages > 0 {
		s.outcomes[outcome].Add(context.Background(), messages, s.name)
	}
}

// Answer is what came of a call of Do.
type Answer struct {
	Duplicate bool
	Err       error
	// ErrorType names Err, if that is one of the store's own.
	ErrorType string
}

// Do calls f in a span that is a child of the one in ctx. A panic passes through.
// If s is nil it only calls f.
func (s *Store) Do(ctx context.Context, scope, id string, f func(context.Context) Answer) {
	if s == nil || s.tracer == nil {
		f(ctx)
		return
	}
	// The scope is not in the name, as there may be any number of them.
	ctx, span := s.tracer.Start(ctx, "do "+s.store, trace.WithAttributes(storeKey.String(s.store), scopeKey.String(text(scope)), idKey.String(text(id))))
	answer := Answer{Err: errPanicked}
	defer func() {
		kind := errorType(answer.Err)
		switch {
		case answer.ErrorType != "":
			kind = semconv.ErrorTypeKey.String(answer.ErrorType)
		case answer.Duplicate:
			span.SetAttributes(Duplicate.attribute())
		case answer.Err == nil:
			span.SetAttributes(Applied.attribute())
		}
		endSpan(span, answer.Err, kind)
	}()
	answer = f(ctx)
}

// Waiting sums up what is parked. Oldest is zero if nothing is.
type Waiting struct {
	Messages, Keys, Permanent int64
	Oldest                    time.Time
}

// Watch reports what is parked until ctx ends.
func (s *Store) Watch(ctx context.Context, waiting func(context.Context) (Waiting, error)) {
	parked := newSampler(ctx, s.instruments.logger, waiting)
	defer parked.wait()
	s.instruments.watch(ctx, func(ctx context.Context, o metric.Observer) {
		if read, ok := parked.get(ctx); ok {
			o.ObserveInt64(s.messages, read.value.Messages, s.name)
			o.ObserveInt64(s.keys, read.value.Keys, s.name)
			o.ObserveInt64(s.permanent, read.value.Permanent, s.name)
			o.ObserveFloat64(s.age, ageAt(read.at, read.value.Oldest), s.name)
		}
	})
}
