// These take hundreds of SQLite databases, which the race detector slows thirtyfold.

//go:build !race

package deduptest_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/deduptest"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/examples/inventory"
	"github.com/onceward/onceward/examples/orders/sales"
)

func TestCrashPassesCorrectHandlers(t *testing.T) {
	for name, p := range map[string]program{
		"reads what other keys wrote": plain(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			var earlier int
			if err := tx.QueryRowContext(ctx, "SELECT count(*) FROM entries").Scan(&earlier); err != nil {
				return err
			}
			return enter(ctx, tx, m, fmt.Sprint(earlier, m.Time))
		}),
		"batch": func(_ *world, store *sqldedup.Store) consumer.Handler {
			return store.BatchHandler(func(ctx context.Context, tx *sqldedup.Tx, fresh []*consumer.Message) error {
				insert, err := tx.PrepareContext(ctx, "INSERT INTO entries (id) VALUES (?)")
				for i := 0; err == nil && i < len(fresh); i++ {
					_, err = insert.ExecContext(ctx, fresh[i].ID())
				}
				return err
			})
		},
		"call with the key": calling(func(w *world, effect sqldedup.Effect, m *consumer.Message) { w.charge(effect.IdempotencyKey, m) }),
		"call with the id, under a mutex": func(w *world, store *sqldedup.Store) consumer.Handler {
			var mu sync.Mutex
			return store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
				mu.Lock()
				defer mu.Unlock()
				w.charge(m.ID(), m)
				return credit(ctx, tx, m)
			})
		},
		"statements in other goroutines": plain(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			var both errgroup.Group
			both.Go(func() error { return enter(ctx, tx, m, "") })
			both.Go(func() error { return credit(ctx, tx, m) })
			return both.Wait()
		}),
		"refuses one and is slow to take another": plain(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			switch {
			case m.ID() == "p2":
				return consumer.Permanent(errBad)
			case m.ID() == "p3" && m.Attempt() == 1:
				return errBad
			}
			return consumer.Permanent(credit(ctx, tx, m)) // which the store disregards for a time-out
		}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			report, err := deduptest.Crash(t.Context(), payments, service(p))
			if err != nil || report.Duplicates != 4 || min(report.Crashes, report.Failures, report.Rebalances) < len(payments) {
				t.Errorf("%v: %v", report, err)
			}
		})
	}
}

func TestCrashDoesNotResendMessagesKnownByPosition(t *testing.T) {
	t.Parallel()
	bare := []kafka.Message{order("c-17", "", "10"), order("c-17", "", "10")}
	_, err := deduptest.Crash(t.Context(), bare, service(plain(credit), func(s *deduptest.Service) { s.MessageID = consumer.ByPosition }))
	must(t, err)
}

func TestCrashPassesTheSampleShop(t *testing.T) {
	t.Parallel()
	var orders []kafka.Message
	for i, customer := range []string{"c-17", "c-17"} {
		orders = append(orders, order(customer, strconv.Itoa(i), fmt.Sprintf(`{"id": "%d", "customer": %q, "lines": [
			{"sku": "cup", "quantity": 2, "unit_cents": 350}, {"sku": "pot-%[1]d", "quantity": 1, "unit_cents": 900}]}`, i, customer)))
	}
	report, err := deduptest.Crash(t.Context(), orders, serviceOn(strings.Join(sales.Tables("TEXT"), ";"),
		[]string{"SELECT * FROM orders", "SELECT * FROM customers", "SELECT * FROM stock"},
		func(_ *world, store *sqldedup.Store) consumer.Handler { return sales.Book(store, "confirmations") }))
	// Five statements and both sides of the commit, for each order alone and for the two together.
	if err != nil || report.Crashes < 3*(5+2) {
		t.Errorf("%v: %v", report, err)
	}
}

// Which order gets the last pot depends on how keys interleave.
func TestCrashPassesTheInventoryExample(t *testing.T) {
	t.Parallel()
	const set = `[{"sku": "cup", "quantity": 2}, {"sku": "pot", "quantity": 1}]`
	_, err := deduptest.Crash(t.Context(), []kafka.Message{order("c-17", "1", set), order("c-42", "2", set)}, serviceOn(
		inventory.Schema+"; INSERT INTO stock VALUES (CAST('cup' AS BLOB), 5), (CAST('pot' AS BLOB), 1)",
		[]string{"SELECT * FROM stock"}, plain(inventory.Reserve)))
	must(t, err)
}

// Each increment that finds its row uses up a number, and a shared transaction sums them.
func TestCrashDoesNotBlameGapsInAutoIncrementOnSQLite(t *testing.T) {
	t.Parallel()
	totals := sqldedup.Counter{Table: "totals", Key: []string{"name"}, Column: "n"}
	_, err := deduptest.Crash(t.Context(), []kafka.Message{payments[0], payments[2], payments[1]}, serviceOn(
		"CREATE TABLE totals (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, n INTEGER)", []string{"SELECT * FROM totals"},
		plain(func(_ context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			tx.Add(totals, 1, string(m.Key))
			return nil
		})))
	must(t, err)
}
