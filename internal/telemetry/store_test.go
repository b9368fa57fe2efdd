package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
)

func TestDoHasASpanThatSaysWhatCameOfIt(t *testing.T) {
	r := newRig(t)
	store := r.store(r.database())
	do := func(id, payload string, fn func() error) {
		defer func() { _ = recover() }()
		ctx, _ := r.request()
		_, _ = store.Do(ctx, dedup.Request{Scope: "tenant", ID: id, Payload: []byte(payload)}, func(ctx context.Context, _ *sqldedup.Tx) ([]byte, error) {
			_, span := r.traces.Tracer("test").Start(ctx, "work")
			span.End()
			return nil, fn()
		})
	}
	for _, payload := range []string{"10", "10", "99"} {
		do("order-7", payload, func() error { return nil })
	}
	do("order-8", "10", func() error { return errors.New("out of stock") })
	do("order-9", "10", func() error { panic("bad") })

	var got []string
	for _, span := range r.ended("do billing") {
		r.wantLineage(span, "do billing", "request")
		got = append(got, fmt.Sprintf("%s/%s %s %s %s", attributeOf(span, "onceward.dedup.scope"), attributeOf(span, "onceward.dedup.id"),
			attributeOf(span, "onceward.dedup.outcome"), attributeOf(span, "error.type"), span.Status().Code))
	}
	want := []string{
		"tenant/order-7 applied  Unset", "tenant/order-7 duplicate  Unset", "tenant/order-7  conflict Error",
		"tenant/order-8  _OTHER Error", "tenant/order-9  panic Error",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
	r.wantLineage(r.ended("work")[0], "work", "do billing", "request")
}

// Each order is followed by its copy and by a conflict. Every call fails at first, and so
// rolls back a transaction that had come to verdicts on the messages before and after it.
func TestWithheldMessagesAreTracedAndCountedOnceDespiteRollbacks(t *testing.T) {
	const n = 12
	r := newRig(t)
	p, want := r.observedProducer(), map[trace.TraceID]string{}
	send := func(m kafka.Message, outcome string) {
		ctx, id := r.request()
		r.must(p.SendAsync(ctx, m, nil))
		if outcome != "" {
			want[id] = outcome
		}
	}
	for i := range n {
		id := fmt.Sprint("order-", i)
		send(order(id, "placed"), "")
		send(order(id, "placed"), "duplicate")
		send(order(id, "changed"), "conflict")
	}
	send(order("last", "bad"), "parked")
	r.must(p.Flush(r.ctx))

	var failures atomic.Int64
	failed := map[string]bool{} // SQLite has one transaction at a time
	stop := r.run(r.observedConsumer("orders"), r.store(r.database()).Handler(func(_ context.Context, _ *sqldedup.Tx, m *consumer.Message) error {
		if string(m.Value) == "bad" {
			return consumer.Permanent(errors.New("bad"))
		} else if failed[m.ID()] {
			return nil
		}
		failed[m.ID()] = true
		failures.Add(1)
		return consumer.RetryAfter(0, errors.New("not yet"))
	}))
	r.awaitSpans("dedup orders", len(want))
	stop()

	got, spans := map[trace.TraceID]string{}, r.ended("dedup orders")
	for _, span := range spans {
		r.wantLineage(span, "dedup orders", "send orders", "request")
		outcome := attributeOf(span, "onceward.dedup.outcome")
		if got[span.SpanContext().TraceID()] = outcome; (span.Status().Code == codes.Error) != (outcome == "conflict") {
			t.Errorf("a span of the outcome %s has the status %v", outcome, span.Status())
		}
	}
	if diff := cmp.Diff(want, got); diff != "" || len(spans) != len(want) || failures.Load() != n {
		t.Errorf("%d spans after %d failures: %s", len(spans), failures.Load(), diff)
	}
	for metric, want := range map[string]float64{"applied": n, "duplicates": n, "conflicts": n, "parked": 1} {
		if got, _ := r.metric("onceward.dedup." + metric); got != want {
			t.Errorf("%s is %v, want %v", metric, got, want)
		}
	}
}

func TestTombstoneIsMarkedOnBothSides(t *testing.T) {
	r := newRig(t)
	p := r.observedProducer()
	r.must(p.Send(r.ctx, kafka.Message{Topic: "orders", Key: []byte("k"), Value: []byte{}}))
	r.must(p.Send(r.ctx, kafka.Message{Topic: "orders", Key: []byte("k")}))
	r.run(r.observedConsumer("orders"), consumer.HandlerFunc(succeed))
	for _, name := range []string{"send orders", "process orders"} {
		spans := r.awaitSpans(name, 2)
		if empty, null := attributeOf(spans[0], "kafka.message.tombstone"), attributeOf(spans[1], "kafka.message.tombstone"); empty != "" || null != "true" {
			t.Errorf("%s: an empty value is marked %q, and a null one %q", name, empty, null)
		}
	}
}
