package dedup_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/segmentio/kafka-go"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer"
)

func ExampleAudit() {
	check := func(errs ...error) {
		if err := errors.Join(errs...); err != nil {
			log.Panic(err)
		}
	}
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	cluster, err := broker.Start(ctx, broker.Config{Dir: dir})
	check(err)
	check(cluster.CreateTopic(ctx, "orders", 1))
	p, err := producer.New(producer.Config{Brokers: cluster.Addrs()})
	check(err)
	for _, id := range []string{"order-7", "order-8", "order-9"} {
		check(p.Send(ctx, producer.WithID(kafka.Message{Topic: "orders"}, id)))
	}
	db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db"))
	check(err)
	store, err := sqldedup.SQLite(ctx, db, sqldedup.Config{Name: "billing"})
	check(err)

	// This consumer applies the first order, commits the second by mistake, and stops.
	config := consumer.Config{Brokers: cluster.Addrs(), GroupID: "billing", Topics: []string{"orders"}}
	c, err := consumer.New(config)
	check(err)
	first, err := c.Fetch(ctx)
	check(err)
	_, err = store.Do(ctx, dedup.Request{Scope: first.Topic, ID: first.ID()},
		func(context.Context, *sqldedup.Tx) ([]byte, error) { return nil, nil })
	check(err)
	second, err := c.Fetch(ctx)
	check(err)
	check(c.Commit(ctx, first, second), c.Close())

	for finding, err := range dedup.Audit(ctx, store, config, consumer.Range{Topic: "orders"}) {
		check(err)
		fmt.Println(finding.Message.ID(), finding.Status)
	}
	check(p.Close(), db.Close(), cluster.Close(), os.RemoveAll(dir))
	// Output:
	// order-7 applied
	// order-8 missing
	// order-9 pending
}
