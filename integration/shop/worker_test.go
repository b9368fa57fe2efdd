package shop_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/examples/orders/sales"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

// These, if set, make the test binary one instance of an order service.
const (
	workerBrokers = "ONCEWARD_TEST_WORKER_BROKERS"
	workerDSN     = "ONCEWARD_TEST_WORKER_DSN"
)

// Each names a topic, its group and its store.
const (
	orders        = "orders"
	confirmations = "confirmations"
)

// What a worker prints after each run of orders, before it commits their offsets.
const (
	sawOrders     = "saw"
	appliedOrders = "applied"
	metOutage     = "outage"
)

func groupOf(brokers []string, topic string) consumer.Config {
	return consumer.Config{Brokers: brokers, GroupID: topic, Topics: []string{topic}, SessionTimeout: 2 * time.Second}
}

// work books orders, relays the outbox and sends confirmations, until it is killed.
func work(ctx context.Context) error {
	brokers := strings.Split(os.Getenv(workerBrokers), ",")
	db, err := sql.Open("mysql", os.Getenv(workerDSN))
	if err != nil {
		return err
	}
	books, err1 := sqldedup.MySQL(ctx, db, sqldedup.Config{Name: orders})
	mails, err2 := sqldedup.MySQL(ctx, db, sqldedup.Config{Name: confirmations})
	box, err3 := outbox.MySQL(ctx, db, outbox.Config{LeaseTime: time.Second})
	p, err4 := producer.New(producer.Config{Brokers: brokers})
	booker, err5 := consumer.New(groupOf(brokers, orders))
	mailer, err6 := consumer.New(groupOf(brokers, confirmations))
	if err := errors.Join(err1, err2, err3, err4, err5, err6); err != nil {
		return err
	}
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return booker.Run(ctx, announcing{sales.Book(books, confirmations), books}) })
	parts.Go(func() error { return box.Relay(p).Run(ctx) })
	parts.Go(func() error { return mailer.Run(ctx, sales.Confirm(mails)) })
	return parts.Wait()
}

type announcing struct {
	consumer.Handler
	store *sqldedup.Store
}

func (a announcing) Handle(ctx context.Context, run []*consumer.Message) []error {
	before := a.store.Stats().Applied
	results := a.Handler.Handle(ctx, run)
	switch {
	case errors.Is(errors.Join(results...), dedup.ErrUnavailable):
		fmt.Println(metOutage)
	case a.store.Stats().Applied > before:
		fmt.Println(appliedOrders)
	default:
		fmt.Println(sawOrders)
	}
	return results
}
