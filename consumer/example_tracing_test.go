package consumer_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/segmentio/kafka-go"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/producer"
)

// One trace leads from the caller of Send to the handler.
func Example_tracing() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	dir, err := os.MkdirTemp("", "onceward-example")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	cluster, err := broker.Start(context.Background(), broker.Config{Dir: dir, NoSync: true, Logger: slog.New(slog.DiscardHandler)})
	check(err)
	defer func() { check(cluster.Close()) }()
	check(cluster.CreateTopic(ctx, "orders", 1))

	traces := sdktrace.NewTracerProvider() // a program gives it an exporter
	p, err := producer.New(producer.Config{Brokers: cluster.Addrs(), TracerProvider: traces})
	check(err)
	defer func() { check(p.Close()) }()
	c, err := consumer.New(consumer.Config{Brokers: cluster.Addrs(), GroupID: "billing", Topics: []string{"orders"}, TracerProvider: traces})
	check(err)
	defer func() { check(c.Close()) }()

	request, checkout := traces.Tracer("shop").Start(ctx, "checkout")
	check(p.Send(request, producer.WithID(kafka.Message{Topic: "orders"}, "order-7")))
	checkout.End()

	check(c.Run(ctx, consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		same := trace.SpanContextFromContext(ctx).TraceID() == checkout.SpanContext().TraceID()
		fmt.Println(m.ID(), "is handled in the checkout's trace:", same)
		stop()
		return nil
	})))
	// Output: order-7 is handled in the checkout's trace: true
}
