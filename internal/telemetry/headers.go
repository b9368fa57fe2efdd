package telemetry

import (
	"context"
	"slices"

	"github.com/segmentio/kafka-go"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/internal/header"
)

// carrier lets a propagator read headers, or gathers those that it writes.
type carrier []kafka.Header

func (c *carrier) Get(key string) string {
	value, _ := header.Last(*c, key)
	return string(value)
}

func (c *carrier) Set(key, value string) {
	*c = append(*c, kafka.Header{Key: key, Value: []byte(value)})
}

func (c *carrier) Keys() []string {
	keys := make([]string, len(*c))
	for i, h := range *c {
		keys[i] = h.Key
	}
	return keys
}

// extract returns ctx with the trace context of headers, and that context's span,
// which is invalid if they have none. It also reads W3C headers, whatever the
// propagator, as those are what the outbox keeps.
func (t tracing) extract(ctx context.Context, headers []kafka.Header) (context.Context, trace.SpanContext) {
	from := carrier(headers)
	ctx = t.propagator.Extract(WithoutSpan(ctx), &from)
	if _, read := t.propagator.(propagation.TraceContext); !read {
		ctx = propagation.TraceContext{}.Extract(ctx, &from)
	}
	return ctx, trace.SpanContextFromContext(ctx)
}

// inject returns headers with the trace context of ctx in place of any that they
// had. It never writes to their array.
func inject(ctx context.Context, propagator propagation.TextMapPropagator, headers []kafka.Header) []kafka.Header {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return headers
	}
	var added carrier
	propagator.Inject(ctx, &added)
	all := make([]kafka.Header, 0, len(headers)+len(added))
	for _, h := range headers {
		if _, replaced := header.Last(added, h.Key); !replaced && !slices.Contains(propagation.TraceContext{}.Fields(), h.Key) {
			all = append(all, h)
		}
	}
	return append(all, added...)
}

// Carry returns headers with the W3C trace context of ctx, or headers themselves
// if ctx is in no trace. It never writes to their array.
func Carry(ctx context.Context, headers []kafka.Header) []kafka.Header {
	return inject(ctx, propagation.TraceContext{}, headers)
}
