package redisstore_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/segmentio/kafka-go"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/producer"
)

// outcomes returns, by trace, those of the spans whose names have the prefix.
func outcomes(spans *tracetest.SpanRecorder, prefix string) map[trace.TraceID]string {
	found := map[trace.TraceID]string{}
	for _, span := range spans.Ended() {
		for _, a := range span.Attributes() {
			if a.Key == "onceward.dedup.outcome" && strings.HasPrefix(span.Name(), prefix) {
				found[span.SpanContext().TraceID()] += a.Value.AsString()
			}
		}
	}
	return found
}

func TestEachCallIsInItsMessagesTraceAndIsCounted(t *testing.T) {
	const n = 40
	spans := tracetest.NewSpanRecorder()
	traces, reader := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)), sdkmetric.NewManualReader()
	r := newRig(t, redisdedup.Config{TracerProvider: traces, MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	cluster := brokertest.New(t)
	r.must(cluster.CreateTopic(r.ctx, topic, 1))
	p, err := producer.New(producer.Config{Brokers: cluster.Addrs(), TracerProvider: traces})
	r.must(err)
	send := func(id, value string) trace.TraceID {
		ctx, span := traces.Tracer("test").Start(r.ctx, "request")
		defer span.End()
		r.must(p.SendAsync(ctx, producer.WithID(kafka.Message{Topic: topic, Value: []byte(value)}, id), nil))
		return span.SpanContext().TraceID()
	}
	sent := map[string]trace.TraceID{"first": send("first", "10")}
	withheld := map[trace.TraceID]string{send("first", "10"): "duplicate", send("first", "10"): "duplicate", send("first", "99"): "conflict"}
	for i := range n {
		sent[fmt.Sprint(i)] = send(fmt.Sprint(i), "10")
	}
	r.must(p.Close())

	c, err := consumer.New(consumer.Config{Brokers: cluster.Addrs(), GroupID: "mailer", Topics: []string{topic}, TracerProvider: traces})
	r.must(err)
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	var mu sync.Mutex
	handled := map[string]trace.TraceID{}
	r.must(c.Run(ctx, r.Handler(func(ctx context.Context, _ *redisdedup.Lease, m *consumer.Message) error {
		mu.Lock()
		defer mu.Unlock()
		if handled[m.ID()] = trace.SpanContextFromContext(ctx).TraceID(); len(handled) == len(sent) {
			stop()
		}
		return nil
	})))
	r.must(c.Close())
	if !maps.Equal(handled, sent) {
		t.Errorf("handled in the traces %v, sent in %v", handled, sent)
	}

	if got := outcomes(spans, "dedup "); !maps.Equal(got, withheld) {
		t.Errorf("withheld in the traces %v, want %v", got, withheld)
	}

	requests := map[trace.TraceID]string{}
	for _, outcome := range []string{"applied", "duplicate"} {
		ctx, span := traces.Tracer("test").Start(r.ctx, "request")
		requests[span.SpanContext().TraceID()] = outcome
		_, err := r.Do(ctx, request("asked"), func(ctx context.Context, _ *redisdedup.Lease) ([]byte, error) {
			if own := trace.SpanContextFromContext(ctx); !own.IsValid() || own.Equal(span.SpanContext()) {
				t.Error("the function is not given the span of Do")
			}
			return nil, nil
		})
		r.must(err)
	}
	if got := outcomes(spans, "do "); !maps.Equal(got, requests) {
		t.Errorf("Do has the outcomes %v, want %v", got, requests)
	}

	var collected metricdata.ResourceMetrics
	r.must(reader.Collect(r.ctx, &collected))
	got := map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		got[m.Name] = m.Data.(metricdata.Sum[int64]).DataPoints[0].Value
	}
	want := map[string]int64{"onceward.dedup.applied": n + 2, "onceward.dedup.duplicates": 3, "onceward.dedup.conflicts": 1, "onceward.dedup.parked": 0}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
