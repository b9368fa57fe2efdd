package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/producer"
)

func ExampleConsumer_Run() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	cluster, err := broker.Start(ctx, broker.Config{Dir: dir})
	check(err)
	defer func() { check(cluster.Close()) }()
	check(cluster.CreateTopic(ctx, "orders", 2))

	p, err := producer.New(producer.Config{Brokers: cluster.Addrs()})
	check(err)
	for _, id := range []string{"order-7/placed", "order-7/paid"} {
		check(p.Send(ctx, producer.WithID(kafka.Message{Topic: "orders", Key: []byte("order-7")}, id)))
	}
	check(p.Close())

	c, err := consumer.New(consumer.Config{
		Brokers: cluster.Addrs(),
		GroupID: "billing",
		Topics:  []string{"orders"},
		Logger:  slog.New(slog.DiscardHandler),
	})
	check(err)
	check(c.Run(ctx, consumer.HandlerFunc(func(_ context.Context, m *consumer.Message) error {
		fmt.Println(m.ID(), "attempt", m.Attempt())
		switch {
		case m.ID() == "order-7/paid":
			stop()
		case m.Attempt() == 1:
			return errors.New("the database is busy")
		}
		return nil
	})))
	check(c.Close())
	// Output:
	// order-7/placed attempt 1
	// order-7/placed attempt 2
	// order-7/paid attempt 1
}
