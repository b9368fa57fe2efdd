package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

func ExampleEnqueue() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	check(err)
	defer func() { check(db.Close()) }()
	db.SetMaxOpenConns(1)
	box, err := outbox.SQLite(ctx, db, outbox.Config{})
	check(err)

	tx, err := db.BeginTx(ctx, nil)
	check(err)
	// The order's own rows would be written here, in tx.
	placed := kafka.Message{Topic: "orders", Key: []byte("customer-42"), Value: []byte("placed")}
	check(outbox.Enqueue(ctx, tx, producer.WithID(placed, "order-7/placed")))
	check(tx.Commit())

	// box.Relay(p).Run(ctx) sends what is pending.
	for pending, err := range box.Pending(ctx) {
		check(err)
		fmt.Println(pending.Message.Topic, pending.ID)
	}
	// Output: orders order-7/placed
}

func ExampleRelay_Run() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	cluster, err := broker.Start(ctx, broker.Config{Dir: dir})
	check(err)
	defer func() { check(cluster.Close()) }()
	check(cluster.CreateTopic(ctx, "orders", 1))
	db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db"))
	check(err)
	defer func() { check(db.Close()) }()
	box, err := outbox.SQLite(ctx, db, outbox.Config{})
	check(err)

	place := func(id string) *sql.Tx {
		tx, err := db.BeginTx(ctx, nil)
		check(err)
		check(outbox.Enqueue(ctx, tx, producer.WithID(kafka.Message{Topic: "orders", Key: []byte("customer-42")}, id)))
		return tx
	}
	check(place("order-7").Rollback()) // never sent
	check(place("order-8").Commit())

	p, err := producer.New(producer.Config{Brokers: cluster.Addrs()})
	check(err)
	defer func() { check(p.Close()) }()
	ended := make(chan error)
	go func() { ended <- box.Relay(p).Run(ctx) }()

	c, err := consumer.New(consumer.Config{Brokers: cluster.Addrs(), GroupID: "billing", Topics: []string{"orders"}})
	check(err)
	defer func() { check(c.Close()) }()
	m, err := c.Fetch(ctx)
	check(err)
	fmt.Println(m.ID())
	stop()
	check(<-ended)
	// Output: order-8
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
