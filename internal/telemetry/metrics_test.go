package telemetry_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"go.opentelemetry.io/otel/attribute"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

var ofOrders = attribute.String("messaging.destination.name", "orders")

func TestProducerMetrics(t *testing.T) {
	r := newRig(t)
	p := r.observedProducer()
	r.must(p.Send(r.ctx, order("order-1", "")))
	before, _ := r.metric("onceward.producer.retries", ofOrders)
	r.cluster.DropAcks(1)
	r.must(p.SendAsync(r.ctx, order("order-2", ""), nil))
	r.must(p.Flush(r.ctx))
	if got, _ := r.metric("onceward.producer.retries", ofOrders); got <= before || r.cluster.Stats().DroppedAcks != 1 {
		t.Errorf("retries went from %v to %v, with %+v", before, got, r.cluster.Stats())
	}
	r.awaitMetric("messaging.client.sent.messages", 2, ofOrders)
	r.awaitMetric("messaging.client.operation.duration", 2, ofOrders)
	r.awaitMetric("onceward.producer.buffer.usage", 0)
	if got := attributeOf(r.ended("send orders")[1], "kafka.offset"); got != "1" {
		t.Errorf("the second span has the offset %q", got)
	}

	if err := p.SendAsync(r.ctx, kafka.Message{Topic: "no topic"}, nil); !errors.Is(err, kafka.InvalidTopic) {
		t.Fatalf("got %v", err)
	}
	r.awaitMetric("messaging.client.sent.messages", 1, attribute.String("error.type", "invalid_topic"))
	if _, found := r.metric("messaging.client.sent.messages", attribute.String("messaging.destination.name", "no topic")); found {
		t.Error("a name that is no topic's has a series")
	}
	r.must(p.Close())
	r.wantGone("onceward.producer.buffer.usage")
}

func TestSendInDoubtSaysSo(t *testing.T) {
	r := newRig(t)
	p := r.observedProducer()
	r.must(p.Send(r.ctx, order("order-1", "")))
	r.cluster.DropAcks(1 << 30)
	defer r.cluster.DropAcks(0)
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- p.Send(ctx, order("order-2", "")) }()
	r.await("a dropped acknowledgement", func() bool { return r.cluster.Stats().DroppedAcks > 0 })
	r.await("the buffer's use", func() bool {
		used, _ := r.metric("onceward.producer.buffer.usage")
		return used > 0
	})
	if cancel(); !errors.Is(<-result, producer.ErrOutcomeUnknown) {
		t.Fatal("the outcome is known")
	}
	r.awaitMetric("messaging.client.sent.messages", 1, ofOrders, attribute.String("error.type", "outcome_unknown"))
}

func TestConsumerMetricsShowAPartitionThatIsStuck(t *testing.T) {
	r := newRig(t)
	r.sendTraced(5)
	c := r.consumer("orders", consumer.Config{MeterProvider: r.meters, Window: 2})
	stop := r.run(c, consumer.HandlerFunc(func(_ context.Context, m *consumer.Message) error {
		switch {
		case m.Offset > 0:
			return nil
		case m.Attempt() < 3:
			return errors.New("not yet")
		}
		return consumer.RetryAfter(time.Hour, nil)
	}))
	group := attribute.String("messaging.consumer.group.name", "of-orders")
	r.awaitMetric("onceward.consumer.retries", 3, group, ofOrders)
	r.awaitMetric("onceward.consumer.failing", 1, group, ofOrders)
	r.awaitMetric("onceward.consumer.lag", 5, group, ofOrders, attribute.String("messaging.destination.partition.id", "0"))
	r.awaitMetric("messaging.client.consumed.messages", 2, group, ofOrders)
	r.awaitMetric("messaging.process.duration", 4, group, ofOrders)
	r.awaitMetric("messaging.process.duration", 2, attribute.String("error.type", "_OTHER"))
	r.awaitMetric("onceward.consumer.dead_letters", 0, group, ofOrders)
	stop()
	r.must(c.Close())
	r.wantGone("onceward.consumer.lag", "onceward.consumer.failing", "onceward.consumer.unhealthy")
}

func TestConsumerThatHasStoppedIsUnhealthy(t *testing.T) {
	r := newRig(t)
	c, ended := r.observedConsumer("orders"), make(chan error, 1)
	go func() {
		ended <- c.Run(r.ctx, consumer.HandlerFunc(func(context.Context, *consumer.Message) error { return consumer.Permanent(errors.New("bad")) }))
	}()
	r.awaitMetric("onceward.consumer.unhealthy", 0)
	r.sendTraced(1)
	if err := <-ended; !consumer.IsPermanent(err) {
		t.Fatalf("Run returned %v", err)
	}
	r.awaitMetric("onceward.consumer.unhealthy", 1)
}

// Each copy is sent in a trace of its own, so its headers differ from the first's.
func TestStoreMetrics(t *testing.T) {
	r := newRig(t)
	p, db, start := r.observedProducer(), r.database(), time.Now()
	behind := order("order-9", "placed")
	behind.Key = []byte("order-8")
	for _, m := range []kafka.Message{
		order("order-7", "placed"), order("order-7", "placed"), order("order-7", "placed"), order("order-7", "changed"), order("order-8", "bad"), behind,
	} {
		ctx, _ := r.request()
		r.must(p.Send(ctx, m))
	}
	store, c, name := r.store(db), r.observedConsumer("orders"), attribute.String("onceward.store.name", "billing")
	r.awaitMetric("onceward.dedup.conflicts", 0, name)
	h := store.Handler(func(_ context.Context, _ *sqldedup.Tx, m *consumer.Message) error {
		if string(m.Value) == "bad" {
			return consumer.Permanent(errors.New("bad"))
		}
		return nil
	})
	stop := r.run(c, h)
	for metric, want := range map[string]float64{"applied": 1, "duplicates": 2, "conflicts": 1, "parked": 2} {
		r.awaitMetric("onceward.dedup."+metric, want, name)
	}

	// A new Run reads the table at once.
	stop()
	stop = r.run(c, h)
	for metric, want := range map[string]float64{"messages": 2, "keys": 1, "permanent": 1} {
		r.awaitMetric("onceward.parked."+metric, want, name)
	}
	r.wantAge("onceward.parked.age", start)
	stop()
	r.wantGone("onceward.parked.messages", "onceward.parked.age")
}

func (r *rig) wantAge(name string, notBefore time.Time) {
	r.Helper()
	if age, _ := r.metric(name); age <= 0 || age > (time.Since(notBefore)+time.Millisecond).Seconds() {
		r.Errorf("%s is %v after %v", name, age, time.Since(notBefore))
	}
}

func TestOutboxMetrics(t *testing.T) {
	r := newRig(t)
	db, start, name := r.database(), time.Now(), attribute.String("onceward.outbox.name", "shop")
	box, err := outbox.SQLite(r.ctx, db, outbox.Config{Logger: quiet, MeterProvider: r.meters, Name: "shop"})
	r.must(err)
	refused := order("order-8", string(make([]byte, 2000)))
	r.enqueue(r.ctx, db, order("order-7", ""), refused)
	relay := box.Relay(r.producer(producer.Config{MaxBatchBytes: 1000}))
	stop := r.background(relay.Run)
	r.awaitMetric("onceward.outbox.sent", 1, name)
	r.await("a retry", func() bool {
		retries, _ := r.metric("onceward.outbox.retries", name)
		return retries > 0
	})

	// A new Run reads the table at once.
	stop()
	stop = r.background(relay.Run)
	r.awaitMetric("onceward.outbox.unsent", 1, name)
	r.awaitMetric("onceward.outbox.buckets", 64, name)
	r.wantAge("onceward.outbox.age", start)
	stop()
	r.wantGone("onceward.outbox.unsent", "onceward.outbox.age", "onceward.outbox.buckets")
	// A counter that fell when one of several relays stops would pass for a restart.
	if sent, _ := r.metric("onceward.outbox.sent", name); sent != 1 {
		t.Errorf("onceward.outbox.sent is %v once the relay has stopped", sent)
	}
}
