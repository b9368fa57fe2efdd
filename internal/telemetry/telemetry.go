// Package telemetry makes Onceward's spans and metrics, through the OpenTelemetry
// API alone and by version 1.45 of its semantic conventions.
//
// Each constructor returns nil if it is given no provider. A caller on a hot
// path checks for that, and otherwise pays nothing.
package telemetry

import (
	"context"
	"errors"
	"strings"

	"github.com/segmentio/kafka-go"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/internal/handling"
)

const (
	scopeName = "github.com/onceward/onceward"
	// maxText is about how many bytes of an id, a name or an error are exported.
	maxText = 1024

	attemptKey = attribute.Key("onceward.message.attempt")
	storeKey   = attribute.Key("onceward.store.name")
	scopeKey   = attribute.Key("onceward.dedup.scope")
	idKey      = attribute.Key("onceward.dedup.id")
	outcomeKey = attribute.Key("onceward.dedup.outcome")
	outboxKey  = attribute.Key("onceward.outbox.name")
)

var errPanicked = errors.New("the function panicked")

// Providers are the fields of a client's Config. Any may be nil.
type Providers struct {
	Tracer     trace.TracerProvider
	Meter      metric.MeterProvider
	Propagator propagation.TextMapPropagator
}

func (p Providers) unused() bool { return p.Tracer == nil && p.Meter == nil }

// Check refuses a Propagator that would have no effect.
func (p Providers) Check() error {
	if p.Propagator != nil && p.Tracer == nil {
		return errors.New("Config.Propagator is set: it needs a TracerProvider")
	}
	return nil
}

// tracing makes spans. Without a TracerProvider its fields are nil.
type tracing struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
}

func (p Providers) tracing() tracing {
	if p.Tracer == nil {
		return tracing{}
	}
	if p.Propagator == nil {
		p.Propagator = propagation.TraceContext{}
	}
	return tracing{p.Tracer.Tracer(scopeName, trace.WithSchemaURL(semconv.SchemaURL)), p.Propagator}
}

// WithoutSpan returns ctx without its span. A loop uses it so that each message
// stays in its own trace, and does not join that of whoever started the loop.
func WithoutSpan(ctx context.Context) context.Context {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ctx
	}
	return trace.ContextWithSpanContext(ctx, trace.SpanContext{})
}

// endSpan ends a span of work that came to err, which is of the type kind.
func endSpan(span trace.Span, err error, kind attribute.KeyValue) {
	if err != nil && span.IsRecording() {
		span.SetAttributes(kind)
		span.SetStatus(codes.Error, text(err.Error()))
	}
	span.End()
}

// errorType puts err into one of a few classes, whatever types the user's code returns.
func errorType(err error) attribute.KeyValue {
	if err == nil {
		return attribute.KeyValue{}
	}
	named := semconv.ErrorTypeKey.String
	switch code, _ := errors.AsType[kafka.Error](err); {
	case errors.Is(err, errPanicked):
		return named("panic")
	case errors.As(err, new(handling.PermanentError)):
		return named("permanent")
	case errors.As(err, new(handling.RetryAfterError)):
		return named("retry_after")
	case errors.Is(err, context.Canceled):
		return named("canceled")
	case errors.Is(err, context.DeadlineExceeded):
		return named("timeout")
	case code.Title() != "":
		return named(strings.ReplaceAll(strings.ToLower(code.Title()), " ", "_"))
	}
	return semconv.ErrorTypeOther
}

// text makes s fit to export. One string that is not UTF-8 would cost an exporter its whole batch.
func text(s string) string { return strings.ToValidUTF8(s[:min(len(s), maxText)], "\uFFFD") }

func topicName(topic string) attribute.KeyValue { return semconv.MessagingDestinationName(text(topic)) }

// aboutMessage adds what a span says of any message. It leaves out the key, which often names a person.
func aboutMessage(attributes []attribute.KeyValue, m *kafka.Message, id string) []attribute.KeyValue {
	if id != "" {
		attributes = append(attributes, semconv.MessagingMessageID(text(id)))
	}
	if m.Key != nil && m.Value == nil {
		attributes = append(attributes, semconv.KafkaMessageTombstone(true))
	}
	return attributes
}
