package telemetry_test

import (
	"context"
	"database/sql"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer"
)

var quiet = slog.New(slog.DiscardHandler)

// rig is a cluster with the topics orders and other, and an SDK that keeps what it is told.
type rig struct {
	*testing.T
	ctx     context.Context
	cluster *brokertest.Cluster
	spans   *tracetest.SpanRecorder
	traces  *sdktrace.TracerProvider
	reader  *sdkmetric.ManualReader
	meters  *sdkmetric.MeterProvider
}

func newRig(t *testing.T) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // only turns a hang into a failure
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	r.traces = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
	r.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))
	r.cluster = brokertest.New(t, func(c *broker.Config) { c.Logger = quiet })
	r.must(r.cluster.CreateTopic(ctx, "orders", 1))
	r.must(r.cluster.CreateTopic(ctx, "other", 1))
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) producer(config producer.Config) *producer.Producer {
	config.Brokers, config.Logger = r.cluster.Addrs(), quiet
	p, err := producer.New(config)
	r.must(err)
	r.Cleanup(func() { _ = p.Close() })
	return p
}

func (r *rig) observedProducer() *producer.Producer {
	return r.producer(producer.Config{TracerProvider: r.traces, MeterProvider: r.meters})
}

func (r *rig) consumer(topic string, config consumer.Config) *consumer.Consumer {
	config.Brokers, config.Logger, config.GroupID, config.Topics = r.cluster.Addrs(), quiet, "of-"+topic, []string{topic}
	c, err := consumer.New(config)
	r.must(err)
	r.Cleanup(func() { _ = c.Close() })
	return c
}

func (r *rig) observedConsumer(topic string) *consumer.Consumer {
	return r.consumer(topic, consumer.Config{TracerProvider: r.traces, MeterProvider: r.meters})
}

func (r *rig) database() *sql.DB {
	db, err := sql.Open("sqlite", filepath.Join(r.TempDir(), "shop.db"))
	r.must(err)
	r.Cleanup(func() { r.must(db.Close()) })
	return db
}

func (r *rig) store(db *sql.DB) *sqldedup.Store {
	store, err := sqldedup.SQLite(r.ctx, db, sqldedup.Config{Name: "billing", TracerProvider: r.traces, MeterProvider: r.meters, Logger: quiet, RetryInterval: 20 * time.Millisecond})
	r.must(err)
	return store
}

// background runs loop until stop is called. Its context has a span, as that of
// a program's main may have, which no message must end up under.
func (r *rig) background(loop func(context.Context) error) (stop func()) {
	ctx, _ := r.request()
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan error, 1)
	go func() { result <- loop(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-result; err != nil {
			r.Error(err)
		}
	})
	r.Cleanup(stop)
	return stop
}

func (r *rig) run(c *consumer.Consumer, h consumer.Handler) (stop func()) {
	return r.background(func(ctx context.Context) error { return c.Run(ctx, h) })
}

// request begins a trace, as a user's HTTP server would.
func (r *rig) request() (context.Context, trace.TraceID) {
	ctx, span := r.traces.Tracer("test").Start(r.ctx, "request")
	span.End()
	return ctx, span.SpanContext().TraceID()
}

func order(id, value string) kafka.Message {
	return producer.WithID(kafka.Message{Topic: "orders", Key: []byte(id), Value: []byte(value)}, id)
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	for !done() {
		select {
		case <-time.After(2 * time.Millisecond):
		case <-r.ctx.Done():
			r.Fatalf("still waiting for %s", what)
		}
	}
}

func (r *rig) ended(name string) []sdktrace.ReadOnlySpan {
	return slices.DeleteFunc(r.spans.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() != name })
}

func (r *rig) awaitSpans(name string, n int) []sdktrace.ReadOnlySpan {
	r.Helper()
	r.await("spans called "+name, func() bool { return len(r.ended(name)) >= n })
	return r.ended(name)
}

// wantLineage checks the names from span up to the root of its trace.
func (r *rig) wantLineage(span sdktrace.ReadOnlySpan, want ...string) {
	r.Helper()
	got := []string{span.Name()}
	for span.Parent().IsValid() {
		r.await("the parent of "+span.Name(), func() bool {
			all := r.spans.Ended()
			i := slices.IndexFunc(all, func(s sdktrace.ReadOnlySpan) bool { return s.SpanContext().SpanID() == span.Parent().SpanID() })
			if i >= 0 {
				span = all[i]
			}
			return i >= 0
		})
		got = append(got, span.Name())
	}
	if !slices.Equal(got, want) {
		r.Errorf("the lineage is %q, want %q", got, want)
	}
}

func attributeOf(span sdktrace.ReadOnlySpan, key attribute.Key) string {
	set := attribute.NewSet(span.Attributes()...)
	if value, found := set.Value(key); found {
		return value.String()
	}
	return ""
}

// metric adds up the points of name that have the attributes; a histogram's point is its count.
func (r *rig) metric(name string, with ...attribute.KeyValue) (sum float64, found bool) {
	add := func(set attribute.Set, value float64) {
		if !slices.ContainsFunc(with, func(want attribute.KeyValue) bool { return !slices.Contains(set.ToSlice(), want) }) {
			sum, found = sum+value, true
		}
	}
	var all metricdata.ResourceMetrics
	r.must(r.reader.Collect(r.ctx, &all))
	for _, scope := range all.ScopeMetrics {
		for _, m := range slices.DeleteFunc(scope.Metrics, func(m metricdata.Metrics) bool { return m.Name != name }) {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				addPoints(data.DataPoints, add)
			case metricdata.Gauge[int64]:
				addPoints(data.DataPoints, add)
			case metricdata.Gauge[float64]:
				addPoints(data.DataPoints, add)
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, float64(p.Count))
				}
			}
		}
	}
	return sum, found
}

func addPoints[N int64 | float64](points []metricdata.DataPoint[N], add func(attribute.Set, float64)) {
	for _, p := range points {
		add(p.Attributes, float64(p.Value))
	}
}

func (r *rig) awaitMetric(name string, want float64, with ...attribute.KeyValue) {
	r.Helper()
	r.await(name, func() bool {
		got, found := r.metric(name, with...)
		return found && got == want
	})
}

func (r *rig) wantGone(names ...string) {
	r.Helper()
	for _, name := range names {
		if got, found := r.metric(name); found {
			r.Errorf("%s is still reported, as %v", name, got)
		}
	}
}
