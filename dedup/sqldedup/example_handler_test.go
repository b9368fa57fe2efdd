package sqldedup_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer"
)

func orPanic(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		log.Panic(err)
	}
}

// openShop returns a store, and a consumer of one customer's orders with these
// ids. closeShop prints the table of bookings.
func openShop(ctx context.Context, ids ...string) (store *sqldedup.Store, c *consumer.Consumer, closeShop func()) {
	dir, err := os.MkdirTemp("", "example")
	orPanic(err)
	cluster, err := broker.Start(ctx, broker.Config{Dir: dir})
	orPanic(err)
	orPanic(cluster.CreateTopic(ctx, "orders", 1))
	p, err := producer.New(producer.Config{Brokers: cluster.Addrs()})
	orPanic(err)
	for _, id := range ids {
		orPanic(p.Send(ctx, producer.WithID(kafka.Message{Topic: "orders", Key: []byte("customer-42")}, id)))
	}

	db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db"))
	orPanic(err)
	_, err = db.ExecContext(ctx, "CREATE TABLE bookings (entry TEXT)")
	orPanic(err)
	quiet := slog.New(slog.DiscardHandler)
	store, err = sqldedup.SQLite(ctx, db, sqldedup.Config{Name: "billing", RetryInterval: 50 * time.Millisecond, Logger: quiet})
	orPanic(err)
	c, err = consumer.New(consumer.Config{Brokers: cluster.Addrs(), GroupID: "billing", Topics: []string{"orders"}, Logger: quiet})
	orPanic(err)
	return store, c, func() {
		var booked string
		orPanic(c.Close(), db.QueryRow("SELECT group_concat(entry, ', ') FROM bookings").Scan(&booked))
		fmt.Println("booked:", booked)
		orPanic(p.Close(), db.Close(), cluster.Close(), os.RemoveAll(dir))
	}
}

func ExampleStore_Handler() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store, c, closeShop := openShop(ctx, "order-7", "order-7", "order-8")
	defer closeShop()

	orPanic(c.Run(ctx, store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		if m.ID() == "order-8" {
			tx.AfterCommit(stop)
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO bookings VALUES (?)", m.ID())
		return err
	})))
	// Output: booked: order-7, order-8
}

func ExampleStore_Parked() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store, c, closeShop := openShop(ctx, "order-7", "order-8")
	defer closeShop()

	bookings := sqldedup.Table{Name: "bookings", Columns: []string{"entry"}}
	var billing errgroup.Group
	billing.Go(func() error {
		return c.Run(ctx, store.Handler(func(_ context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			if m.ID() == "order-8" {
				tx.AfterCommit(stop)
			} else if len(m.Value) == 0 {
				return consumer.Permanent(errors.New("it has no address"))
			}
			tx.Insert(bookings, m.ID())
			return nil
		}))
	})

	// The rest may happen in another process. order-8 waits behind order-7, which has its key.
	for waiting, tick := (sqldedup.Waiting{}), time.Tick(10*time.Millisecond); waiting.Messages < 2; <-tick {
		var err error
		waiting, err = store.Waiting(ctx)
		orPanic(err)
	}
	var blocker int64
	for p, err := range store.Parked(ctx) {
		orPanic(err)
		if fmt.Printf("%s: blocker %t, reason %q\n", p.ID, p.Blocker, p.Reason); p.Blocker {
			blocker = p.Seq
		}
	}
	orPanic(store.RetryWith(context.Background(), blocker, []byte("an address")))
	orPanic(billing.Wait())
	// Output:
	// order-7: blocker true, reason "it has no address"
	// order-8: blocker false, reason ""
	// booked: order-7, order-8
}

func ExampleStore_BatchHandler() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store, c, closeShop := openShop(ctx, "order-7", "order-8", "order-7", "order-9")
	defer closeShop()

	bookings := sqldedup.Table{Name: "bookings", Columns: []string{"entry"}}
	orPanic(c.Run(ctx, store.BatchHandler(func(_ context.Context, tx *sqldedup.Tx, fresh []*consumer.Message) error {
		for _, m := range fresh {
			tx.Insert(bookings, m.ID()) // buffered: the rows share a statement
		}
		if slices.ContainsFunc(fresh, func(m *consumer.Message) bool { return m.ID() == "order-9" }) {
			tx.AfterCommit(stop)
		}
		return nil
	})))
	// Output: booked: order-7, order-8, order-9
}

func ExampleStore_EffectHandler() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store, c, closeShop := openShop(ctx, "order-7")
	defer closeShop()

	receipts := map[string]string{} // the provider's, by idempotency key
	charge := func(_ context.Context, effect sqldedup.Effect, _ *consumer.Message) ([]byte, error) {
		fmt.Println("may have run:", effect.MayHaveRun)
		if receipt, ok := receipts[effect.IdempotencyKey]; ok {
			return []byte(receipt), nil
		}
		receipts[effect.IdempotencyKey] = fmt.Sprint("charge ", len(receipts)+1)
		return nil, errors.New("the card was charged, but the answer was lost")
	}
	record := func(ctx context.Context, tx *sqldedup.Tx, _ *consumer.Message, receipt []byte) error {
		tx.AfterCommit(stop)
		_, err := tx.ExecContext(ctx, "INSERT INTO bookings VALUES (?)", string(receipt))
		return err
	}
	orPanic(c.Run(ctx, store.EffectHandler(charge, record)))
	// Output:
	// may have run: false
	// may have run: true
	// booked: charge 1
}
