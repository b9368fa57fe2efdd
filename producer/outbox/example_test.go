package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/segmentio/kafka-go"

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

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
