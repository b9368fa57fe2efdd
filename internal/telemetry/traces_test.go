package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

func succeed(context.Context, *consumer.Message) error { return nil }

// sendTraced sends n orders, each in a trace of its own, and returns those by id.
func (r *rig) sendTraced(n int) map[string]trace.TraceID {
	p, traces := r.observedProducer(), map[string]trace.TraceID{}
	for i := range n {
		ctx, id := r.request()
		traces[fmt.Sprint("order-", i)] = id
		r.must(p.SendAsync(ctx, order(fmt.Sprint("order-", i), "placed"), nil))
	}
	r.must(p.Flush(r.ctx))
	return traces
}

func TestEachMessageKeepsItsTraceThroughAStoreAndTheOutbox(t *testing.T) {
	const n = 50
	r := newRig(t)
	traces, db := r.sendTraced(n), r.database()
	box, err := outbox.SQLite(r.ctx, db, outbox.Config{Logger: quiet})
	r.must(err)
	var calls sync.Map // of *sqldedup.Tx
	shared := false
	stop := r.run(r.observedConsumer("orders"), r.store(db).Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		if _, again := calls.LoadOrStore(tx, nil); again {
			shared = true
		}
		return outbox.Enqueue(ctx, tx, kafka.Message{Topic: "other", Key: m.Key, Headers: m.Headers})
	}))
	r.background(box.Relay(r.observedProducer()).Run)
	r.run(r.observedConsumer("other"), consumer.HandlerFunc(succeed))

	for _, span := range r.awaitSpans("process other", n) {
		r.wantLineage(span, "process other", "send other", "process orders", "send orders", "request")
		if id := attributeOf(span, "messaging.message.id"); span.SpanContext().TraceID() != traces[id] {
			t.Errorf("%s is in another's trace", id)
		}
	}
	if stop(); !shared {
		t.Error("no two messages shared a transaction")
	}
}

func TestOutboxCarriesATraceThroughARelayThatMakesNoSpans(t *testing.T) {
	r := newRig(t)
	db := r.database()
	box, err := outbox.SQLite(r.ctx, db, outbox.Config{Logger: quiet})
	r.must(err)
	ctx, _ := r.request()
	r.enqueue(ctx, db, order("order-7", "placed"))
	r.background(box.Relay(r.producer(producer.Config{})).Run)

	// The propagator is not the one that the outbox writes with.
	c := r.consumer("orders", consumer.Config{TracerProvider: r.traces, Propagator: propagation.Baggage{}})
	m, err := c.Fetch(r.ctx)
	r.must(err)
	r.must(c.Trace(r.ctx, m, succeed))
	r.wantLineage(r.awaitSpans("process orders", 1)[0], "process orders", "request")
}

// paced is a user's Handler that replaces one method of a HandlerFunc.
type paced struct{ consumer.HandlerFunc }

func (paced) Pace() consumer.Pace { return consumer.Pace{MaxRun: 8} }

func TestHandlerThatEmbedsAHandlerFuncHasOneSpanForEachMessage(t *testing.T) {
	const n = 20
	r := newRig(t)
	r.sendTraced(n)
	var handled atomic.Int64
	stop := r.run(r.observedConsumer("orders"), paced{func(context.Context, *consumer.Message) error {
		handled.Add(1)
		return nil
	}})
	r.await("the messages", func() bool { return handled.Load() == n })
	stop()
	spans := r.ended("process orders")
	if len(spans) != n {
		t.Fatalf("%d spans for %d messages", len(spans), n)
	}
	r.wantLineage(spans[0], "process orders", "send orders", "request")
}

func TestBatchLinksToItsMessages(t *testing.T) {
	const n = 50
	r := newRig(t)
	traces := r.sendTraced(n)
	stop := r.run(r.observedConsumer("orders"), r.store(r.database()).BatchHandler(func(context.Context, *sqldedup.Tx, []*consumer.Message) error { return nil }))
	r.awaitMetric("onceward.dedup.applied", n)
	stop()
	linked, batches := map[trace.TraceID]bool{}, 0
	for _, span := range r.ended("process orders") {
		for _, link := range span.Links() {
			linked[link.SpanContext.TraceID()] = true
		}
		if count := attributeOf(span, "messaging.batch.message_count"); count != "" {
			batches++
			r.wantLineage(span, "process orders")
			if count != fmt.Sprint(len(span.Links())) {
				t.Errorf("a batch of %s has %d links", count, len(span.Links()))
			}
		}
	}
	for id, sent := range traces {
		if !linked[sent] {
			t.Errorf("nothing links to %s", id)
		}
	}
	if batches == 0 {
		t.Error("no call had several messages")
	}
}

func TestEffectAndItsRecordAreInTheMessagesTrace(t *testing.T) {
	const n = 20
	r := newRig(t)
	traces := r.sendTraced(n)
	check := func(ctx context.Context, m *consumer.Message) {
		if trace.SpanContextFromContext(ctx).TraceID() != traces[m.ID()] {
			t.Errorf("%s is in another's trace", m.ID())
		}
	}
	r.run(r.observedConsumer("orders"), r.store(r.database()).EffectHandler(
		func(ctx context.Context, _ sqldedup.Effect, m *consumer.Message) ([]byte, error) {
			check(ctx, m)
			return nil, nil
		},
		func(ctx context.Context, _ *sqldedup.Tx, m *consumer.Message, _ []byte) error {
			check(ctx, m)
			return nil
		}))
	for _, name := range []string{"call orders", "record orders"} {
		for _, span := range r.awaitSpans(name, n) {
			r.wantLineage(span, name, "send orders", "request")
		}
	}
}

func TestParkedMessageResumesItsTrace(t *testing.T) {
	r := newRig(t)
	r.sendTraced(1)
	store, mended := r.store(r.database()), make(chan struct{})
	r.run(r.observedConsumer("orders"), store.Handler(func(context.Context, *sqldedup.Tx, *consumer.Message) error {
		select {
		case <-mended:
			return nil
		default:
			return consumer.Permanent(errors.New("no such customer"))
		}
	}))
	r.awaitMetric("onceward.dedup.parked", 1)
	close(mended)
	for parked, err := range store.Parked(r.ctx) {
		r.must(err)
		r.must(store.Retry(r.ctx, parked.Seq))
	}
	r.awaitMetric("onceward.dedup.applied", 1)
	spans := r.ended("process orders")
	first, last := spans[0], spans[len(spans)-1]
	if first.Status().Description != "no such customer" || attributeOf(first, "error.type") != "permanent" || last.Status().Code == codes.Error {
		t.Errorf("the attempts came to %v and %v", first.Status(), last.Status())
	}
	r.wantLineage(last, "process orders", "send orders", "request")
}

func TestTransformAndDeadLettersStayInTheTrace(t *testing.T) {
	r := newRig(t)
	r.sendTraced(2)
	c := r.consumer("orders", consumer.Config{TracerProvider: r.traces, MeterProvider: r.meters, DeadLetterTopic: "other", MaxAttempts: 1})
	p := r.producer(producer.Config{TracerProvider: r.traces, TransactionalID: "copier"})
	r.background(func(ctx context.Context) error {
		return c.Transform(ctx, p, func(ctx context.Context, tx *producer.Tx, m *consumer.Message) error {
			if m.ID() == "order-0" {
				panic("bad order")
			}
			return tx.SendAsync(ctx, producer.WithID(kafka.Message{Topic: "other"}, m.ID()), nil)
		})
	})
	r.run(r.observedConsumer("other"), consumer.HandlerFunc(succeed))
	spans := r.awaitSpans("process other", 2)
	r.wantLineage(spans[0], "process other", "send orders", "request")
	r.wantLineage(r.ended("send other")[0], "send other", "send orders", "request")
	r.wantLineage(spans[1], "process other", "send other", "process orders", "send orders", "request")
	if got := attributeOf(r.ended("process orders")[0], "error.type"); got != "panic" {
		t.Errorf("the panic has error.type %q", got)
	}
	r.awaitMetric("onceward.consumer.dead_letters", 1)
}

func TestPropagatorCarriesBaggage(t *testing.T) {
	r := newRig(t)
	both := propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	bag, err := baggage.Parse("tenant=acme")
	r.must(err)
	p := r.producer(producer.Config{TracerProvider: r.traces, Propagator: both})
	r.must(p.Send(baggage.ContextWithBaggage(r.ctx, bag), order("order-7", "placed")))

	c := r.consumer("orders", consumer.Config{TracerProvider: r.traces, Propagator: both})
	m, err := c.Fetch(r.ctx)
	r.must(err)
	var got string
	r.must(c.Trace(r.ctx, m, func(ctx context.Context, _ *consumer.Message) error {
		got = baggage.FromContext(ctx).String()
		return nil
	}))
	if got != "tenant=acme" {
		t.Errorf("the baggage is %q", got)
	}
	r.wantLineage(r.ended("process orders")[0], "process orders", "send orders")
	want := []string{"kafka", "process", "process", "orders", "of-orders", "0", "0", "order-7", "1"}
	var values []string
	for _, key := range []attribute.Key{
		"messaging.system.name", "messaging.operation.name", "messaging.operation.type", "messaging.destination.name", "messaging.consumer.group.name",
		"messaging.destination.partition.id", "kafka.offset", "messaging.message.id", "onceward.message.attempt",
	} {
		values = append(values, attributeOf(r.ended("process orders")[0], key))
	}
	if !slices.Equal(values, want) {
		t.Errorf("the attributes are %q, want %q", values, want)
	}
}
