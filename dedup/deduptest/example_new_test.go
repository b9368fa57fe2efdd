package deduptest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/deduptest"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer"
)

func ExampleNew() {
	var t testing.TB = exampleT{} // your test's own

	db := inMemory("CREATE TABLE orders (id TEXT)")
	store, err := sqldedup.SQLite(t.Context(), db, sqldedup.Config{Name: "billing", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Fatal(err)
	}
	book := func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		if len(m.Value) == 0 {
			return consumer.Permanent(errors.New("the order is empty"))
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES (?)", m.ID())
		return err
	}

	tester := deduptest.New(t, deduptest.Config{Store: store, Handler: store.Handler(book)})
	for _, order := range [][2]string{{"order-1", "tea"}, {"order-1", "tea"}, {"order-1", "coffee"}, {"order-2", ""}} {
		result := tester.Deliver(producer.WithID(kafka.Message{Topic: "orders", Value: []byte(order[1])}, order[0]))
		fmt.Println(order[0], result.Outcome, result.Err)
	}
	_ = db.Close()

	// Output:
	// order-1 applied <nil>
	// order-1 duplicate <nil>
	// order-1 conflict <nil>
	// order-2 parked the order is empty
}

// exampleT stands in for the *testing.T that an example lacks.
type exampleT struct{ testing.TB }

func (exampleT) Helper()                  {}
func (exampleT) Context() context.Context { return context.Background() }
