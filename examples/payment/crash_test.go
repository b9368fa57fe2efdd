// The race detector slows the many SQLite databases of this test thirtyfold.

//go:build !race

package payment_test

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/deduptest"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/examples/payment"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

func TestCardIsChargedOnceWhateverCrashes(t *testing.T) {
	orders := []kafka.Message{
		producer.WithID(kafka.Message{Topic: "orders", Value: []byte(`{"card": "good", "cents": 1999}`)}, "o1"),
		producer.WithID(kafka.Message{Topic: "orders", Value: []byte(`{"card": "declined", "cents": 500}`)}, "o2"),
	}
	report, err := deduptest.Crash(t.Context(), orders, func(ctx context.Context) (deduptest.Service, error) {
		b := new(bank)
		provider := b.start(t)
		db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db")+"?_pragma=synchronous(OFF)")
		must(t, err)
		_, err = db.ExecContext(ctx, payment.Schema)
		must(t, err)
		box, err := outbox.SQLite(ctx, db, outbox.Config{})
		must(t, err)
		return deduptest.Service{
			Start: func(ctx context.Context) (consumer.Handler, error) {
				store, err := sqldedup.SQLite(ctx, db, sqldedup.Config{Name: "payment", AllowLostCommits: true})
				if err != nil {
					return nil, err
				}
				return provider.Handler(store), nil
			},
			State: func(ctx context.Context) ([]string, error) {
				lines, err := deduptest.Rows(ctx, db, "SELECT * FROM payments")
				b.mu.Lock()
				defer b.mu.Unlock()
				return append(lines, fmt.Sprint("the bank took ", b.taken)), err
			},
			Outbox: box,
			Close:  db.Close,
		}, nil
	})
	must(t, err)
	t.Log(report)
}
