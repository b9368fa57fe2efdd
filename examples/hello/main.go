// Hello sends one order twice and books it once. It keeps its data in
// ./hello-data, and runs until it is interrupted.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/segmentio/kafka-go"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	cluster := must(broker.Start(ctx, broker.Config{Dir: "hello-data"}))
	check(cluster.CreateTopic(ctx, "orders", 8))

	p := must(producer.New(producer.Config{Brokers: cluster.Addrs()}))
	for _, id := range []string{"order-7", "order-7", "order-8"} { // order-7 is sent twice
		check(p.Send(ctx, producer.WithID(kafka.Message{Topic: "orders", Key: []byte("customer-1")}, id)))
	}

	db := must(sql.Open("sqlite", "hello-data/shop.db"))
	must(db.Exec("CREATE TABLE IF NOT EXISTS bookings (id TEXT)"))
	store := must(sqldedup.SQLite(ctx, db, sqldedup.Config{Name: "billing"}))
	c := must(consumer.New(consumer.Config{Brokers: cluster.Addrs(), GroupID: "billing", Topics: []string{"orders"}}))
	check(c.Run(ctx, store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		fmt.Println("booking", m.ID())
		_, err := tx.ExecContext(ctx, "INSERT INTO bookings VALUES (?)", m.ID())
		return err
	})))
	check(c.Close(), p.Close(), db.Close(), cluster.Close())
}

func check(errs ...error) {
	for _, err := range errs {
		if err != nil {
			log.Fatal(err)
		}
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
