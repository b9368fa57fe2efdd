package telemetry_test

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"
	"go.opentelemetry.io/otel/propagation"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

func (r *rig) enqueue(ctx context.Context, db *sql.DB, messages ...kafka.Message) {
	tx, err := db.BeginTx(ctx, nil)
	r.must(err)
	r.must(errors.Join(outbox.Enqueue(ctx, tx, messages...), tx.Commit()))
}

func keysOf(headers []kafka.Header) string {
	var keys []string
	for _, h := range headers {
		keys = append(keys, h.Key)
	}
	return strings.Join(keys, " ")
}

func TestHeadersOfTheCallerAreLeftAlone(t *testing.T) {
	r := newRig(t)
	fresh := func() []kafka.Header {
		return []kafka.Header{
			{Key: "traceparent", Value: []byte("stale")}, {Key: "tracestate", Value: []byte("stale=1")},
			{Key: "idempotency-key", Value: []byte("order-7")}, {Key: "beyond the length"},
		}
	}
	array := fresh()
	msg := kafka.Message{Topic: "orders", Headers: array[:3]}
	ctx, id := r.request()
	p, db := r.observedProducer(), r.database()
	box, err := outbox.SQLite(r.ctx, db, outbox.Config{Logger: quiet})
	r.must(err)

	r.must(p.Send(ctx, msg))
	var reported []kafka.Header
	r.must(p.SendAsync(ctx, msg, func(stored kafka.Message, _ error) { reported = stored.Headers }))
	r.must(p.Flush(ctx))
	r.enqueue(ctx, db, msg)
	if diff := cmp.Diff(slices.Concat(fresh(), fresh()[:3]), slices.Concat(array, reported)); diff != "" {
		t.Error(diff)
	}

	r.background(box.Relay(p).Run)
	c := r.consumer("orders", consumer.Config{})
	for range 3 {
		m, err := c.Fetch(r.ctx)
		r.must(err)
		if keysOf(m.Headers) != "idempotency-key traceparent" || !strings.Contains(string(m.Headers[1].Value), id.String()) {
			t.Errorf("offset %d has the headers %s", m.Offset, m.Headers)
		}
	}
}

func TestProducerWithoutATracerAddsNoHeader(t *testing.T) {
	r := newRig(t)
	ctx, _ := r.request()
	r.must(r.producer(producer.Config{}).Send(ctx, order("order-7", "")))
	r.must(r.producer(producer.Config{MeterProvider: r.meters}).Send(ctx, order("order-8", "")))
	c := r.observedConsumer("orders")
	r.run(c, consumer.HandlerFunc(func(_ context.Context, m *consumer.Message) error {
		if got := keysOf(m.Headers); got != "idempotency-key" {
			t.Errorf("the headers are %s", got)
		}
		return nil
	}))
	for _, span := range r.awaitSpans("process orders", 2) {
		r.wantLineage(span, "process orders")
	}
}

func TestMessageWithNoRoomForItsTraceIsSentWithoutIt(t *testing.T) {
	r := newRig(t)
	msg := order("order-7", strings.Repeat("x", outbox.MaxMessageBytes-1000))
	spare := outbox.MaxMessageBytes - new(record.Builder).SizeWith(&record.Record{Key: msg.Key, Value: msg.Value, Headers: msg.Headers})
	msg.Value = append(msg.Value, make([]byte, spare)...)
	ctx, _ := r.request()
	p, db := r.observedProducer(), r.database()
	box, err := outbox.SQLite(r.ctx, db, outbox.Config{Logger: quiet})
	r.must(err)

	r.must(p.Send(ctx, msg))
	r.enqueue(ctx, db, msg)
	r.background(box.Relay(p).Run)
	c := r.consumer("orders", consumer.Config{})
	for range 2 {
		m, err := c.Fetch(r.ctx)
		r.must(err)
		if got := keysOf(m.Headers); got != "idempotency-key" {
			t.Errorf("the headers are %s", got)
		}
	}
}

func TestBytesThatAreNoTextDoNotReachAnExporter(t *testing.T) {
	r := newRig(t)
	hostile := "\xff" + strings.Repeat("é", 5000)
	msg := order(hostile, "")
	msg.Headers = append(msg.Headers, kafka.Header{Key: "traceparent", Value: []byte(hostile)})
	r.must(r.producer(producer.Config{}).Send(r.ctx, msg))
	c := r.observedConsumer("orders")
	m, err := c.Fetch(r.ctx)
	r.must(err)
	failure := errors.New(hostile)
	if err := c.Trace(r.ctx, m, func(context.Context, *consumer.Message) error { return failure }); !errors.Is(err, failure) {
		t.Errorf("Trace returned %.20q", err)
	}
	span := r.ended("process orders")[0]
	r.wantLineage(span, "process orders")
	for _, got := range []string{attributeOf(span, "messaging.message.id"), span.Status().Description} {
		if !utf8.ValidString(got) || len(got) < 1000 || len(got) > 1100 {
			t.Errorf("the span has %d bytes: %.20q", len(got), got)
		}
	}
}

func TestPropagatorWithoutATracerIsRefused(t *testing.T) {
	brokers := []string{"127.0.0.1:9092"} // never dialled
	_, producerErr := producer.New(producer.Config{Brokers: brokers, Propagator: propagation.Baggage{}})
	_, consumerErr := consumer.New(consumer.Config{Brokers: brokers, GroupID: "g", Topics: []string{"orders"}, Propagator: propagation.Baggage{}})
	for _, err := range []error{producerErr, consumerErr} {
		if err == nil || !strings.Contains(err.Error(), "needs a TracerProvider") {
			t.Errorf("got %v", err)
		}
	}
}
