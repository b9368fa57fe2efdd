package deduptest_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"

	"github.com/segmentio/kafka-go"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/deduptest"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer"
)

// This handler books each order through its transaction, but awards points in
// another database. It passes every test in which nothing crashes.
func ExampleCrash() {
	orders := []kafka.Message{
		producer.WithID(kafka.Message{Topic: "orders", Key: []byte("c-17")}, "order-1"),
		producer.WithID(kafka.Message{Topic: "orders", Key: []byte("c-17")}, "order-2"),
	}
	_, err := deduptest.Crash(context.Background(), orders, func(context.Context) (deduptest.Service, error) {
		shop := inMemory("CREATE TABLE orders (id TEXT)")
		loyalty := inMemory("CREATE TABLE points (customer TEXT, total INT); INSERT INTO points VALUES ('c-17', 0)")

		book := func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			if _, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES (?)", m.ID()); err != nil {
				return err
			}
			_, err := loyalty.ExecContext(ctx, "UPDATE points SET total = total + 10 WHERE customer = ?", string(m.Key))
			return err
		}
		return deduptest.Service{
			Start: func(ctx context.Context) (consumer.Handler, error) {
				store, err := sqldedup.SQLite(ctx, shop, sqldedup.Config{Name: "billing"})
				if err != nil {
					return nil, err
				}
				return store.Handler(book), nil
			},
			State: func(ctx context.Context) ([]string, error) {
				booked, err1 := deduptest.Rows(ctx, shop, "SELECT * FROM orders")
				points, err2 := deduptest.Rows(ctx, loyalty, "SELECT * FROM points")
				return append(booked, points...), errors.Join(err1, err2)
			},
			Close: func() error { return errors.Join(shop.Close(), loyalty.Close()) },
		}, nil
	})
	fmt.Println(err)

	// Output:
	// deduptest: the messages do not have their effect exactly once.
	// When the process crashes just before the commit of "order-1", and another takes over, then against a clean run:
	//     missing: points: customer=c-17 total=20
	//     extra:   points: customer=c-17 total=30
	// Look for a write that does not go through the transaction, an outside call without the idempotency key, or state kept in memory
}

func inMemory(schema string) *sql.DB {
	db, err := sql.Open("sqlite", ":memory:")
	if err == nil {
		db.SetMaxOpenConns(1) // each connection would have a database of its own
		_, err = db.Exec(schema)
	}
	if err != nil {
		log.Fatal(err)
	}
	return db
}
