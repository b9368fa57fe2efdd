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

func orPanic(err error) {
	if err != nil {
		panic(err)
	}
}

// startWithOrders starts a cluster whose topic "orders" holds messages of one key, with these ids.
func startWithOrders(ctx context.Context, ids ...string) (addrs []string, stop func()) {
	dir, err := os.MkdirTemp("", "example")
	orPanic(err)
	cluster, err := broker.Start(ctx, broker.Config{Dir: dir})
	orPanic(err)
	orPanic(cluster.CreateTopic(ctx, "orders", 2))
	orPanic(cluster.CreateTopic(ctx, "invoices", 2))

	p, err := producer.New(producer.Config{Brokers: cluster.Addrs()})
	orPanic(err)
	for _, id := range ids {
		orPanic(p.Send(ctx, producer.WithID(kafka.Message{Topic: "orders", Key: []byte("order-7")}, id)))
	}
	orPanic(p.Close())
	return cluster.Addrs(), func() { orPanic(errors.Join(cluster.Close(), os.RemoveAll(dir))) }
}

func ExampleConsumer_Run() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	addrs, stop := startWithOrders(ctx, "order-7/placed", "order-7/paid")
	defer stop()

	c, err := consumer.New(consumer.Config{
		Brokers: addrs,
		GroupID: "billing",
		Topics:  []string{"orders"},
		Logger:  slog.New(slog.DiscardHandler),
	})
	orPanic(err)
	orPanic(c.Run(ctx, consumer.HandlerFunc(func(_ context.Context, m *consumer.Message) error {
		fmt.Println(m.ID(), "attempt", m.Attempt())
		switch {
		case m.ID() == "order-7/paid":
			cancel()
		case m.Attempt() == 1:
			return errors.New("the database is busy")
		}
		return nil
	})))
	orPanic(c.Close())
	// Output:
	// order-7/placed attempt 1
	// order-7/placed attempt 2
	// order-7/paid attempt 1
}

// Commit marks one message, not all before it. The next member gets just the others.
func ExampleConsumer_Commit() {
	ctx := context.Background()
	addrs, stop := startWithOrders(ctx, "placed", "paid", "shipped")
	defer stop()
	config := consumer.Config{Brokers: addrs, GroupID: "billing", Topics: []string{"orders"}}

	first, err := consumer.New(config)
	orPanic(err)
	for range 3 {
		m, err := first.Fetch(ctx)
		orPanic(err)
		if m.ID() == "paid" {
			orPanic(first.Commit(ctx, m))
		}
	}
	orPanic(first.Close())

	next, err := consumer.New(config)
	orPanic(err)
	for range 2 {
		m, err := next.Fetch(ctx)
		orPanic(err)
		fmt.Println(m.ID())
		orPanic(next.Commit(ctx, m))
	}
	orPanic(next.Close())
	// Output:
	// placed
	// shipped
}

func ExampleConsumer_Transform() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	addrs, stop := startWithOrders(ctx, "order-7")
	defer stop()

	p, err := producer.New(producer.Config{Brokers: addrs, TransactionalID: "invoicer-0"})
	orPanic(err)
	invoicer, err := consumer.New(consumer.Config{Brokers: addrs, GroupID: "invoicer", Topics: []string{"orders"}})
	orPanic(err)
	ended := make(chan error)
	go func() {
		// The invoice and the order's offset commit together.
		ended <- invoicer.Transform(ctx, p, func(ctx context.Context, tx *producer.Tx, m *consumer.Message) error {
			return tx.SendAsync(ctx, kafka.Message{Topic: "invoices", Key: m.Key, Value: []byte("invoice for " + m.ID())}, nil)
		})
	}()

	mailer, err := consumer.New(consumer.Config{Brokers: addrs, GroupID: "mailer", Topics: []string{"invoices"}})
	orPanic(err)
	m, err := mailer.Fetch(ctx)
	orPanic(err)
	fmt.Println(string(m.Value))

	cancel()
	orPanic(errors.Join(<-ended, invoicer.Close(), mailer.Close(), p.Close()))
	// Output: invoice for order-7
}
