package handlers_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/deduptest"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/examples/orders/sales"
	"github.com/onceward/onceward/integration/mysqltest"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

func orders(n int) (messages []kafka.Message) {
	for i := range n {
		id := fmt.Sprint("o", i+1)
		value := fmt.Appendf(nil, `{"id": %q, "customer": "customer-1", "lines": [{"sku": "cup", "quantity": 2, "unit_cents": 350}]}`, id)
		messages = append(messages, producer.WithID(kafka.Message{Topic: "orders", Key: []byte("customer-1"), Value: value}, id))
	}
	return messages
}

type program func(db *sql.DB, store *sqldedup.Store) consumer.Handler

// crashOn keeps one database, and empties it for each run.
func crashOn(t *testing.T, server mysqltest.Server, messages []kafka.Message, schema, tables []string, p program) (deduptest.Report, error) {
	db := mysqltest.Open(t, server.Config(t))
	db.SetMaxIdleConns(4)
	for _, statement := range append(sqldedup.MySQLSchema(), schema...) {
		if _, err := db.ExecContext(t.Context(), statement); err != nil {
			t.Fatal(err)
		}
	}
	box, err := outbox.MySQL(t.Context(), db, outbox.Config{})
	if err != nil {
		t.Fatal(err)
	}
	store, err := sqldedup.MySQL(t.Context(), db, sqldedup.Config{Name: "test"})
	if err != nil {
		t.Fatal(err)
	}
	var queries []string
	for _, table := range tables {
		queries = append(queries, "SELECT * FROM "+table)
	}
	return deduptest.Crash(t.Context(), messages, func(ctx context.Context) (deduptest.Service, error) {
		return deduptest.Service{
			Start:  func(context.Context) (consumer.Handler, error) { return p(db, store), nil },
			State:  func(ctx context.Context) ([]string, error) { return deduptest.Rows(ctx, db, queries...) },
			Outbox: box,
		}, empty(ctx, db, append([]string{"onceward_claims", "onceward_calls", "onceward_outbox"}, tables...))
	})
}

func empty(ctx context.Context, db *sql.DB, tables []string) error {
	tx, err := db.BeginTx(ctx, nil)
	for i := 0; err == nil && i < len(tables); i++ {
		_, err = tx.ExecContext(ctx, "DELETE FROM "+tables[i])
	}
	if err != nil {
		return err // and the end of ctx rolls back
	}
	return tx.Commit()
}

func expectCaught(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if !errors.Is(err, deduptest.ErrNotOnce) || !strings.Contains(err.Error(), word) {
			t.Errorf("want ErrNotOnce with %q; got %v", word, err)
		}
	}
}

func TestCrashPassesTheSampleShopOnMySQL(t *testing.T) {
	t.Parallel()
	report, err := crashOn(t, mysqltest.MySQL, orders(2), sales.Tables("VARBINARY(255)"), []string{"orders", "customers", "stock"},
		func(_ *sql.DB, store *sqldedup.Store) consumer.Handler { return sales.Book(store, "confirmations") })
	if err != nil || report.Crashes < 3*(5+2) {
		t.Errorf("%v: %v", report, err)
	}
}

var (
	invoiceSchema = []string{
		"CREATE TABLE invoices (id INT AUTO_INCREMENT PRIMARY KEY, order_id VARCHAR(20))",
		"CREATE TABLE totals (name VARCHAR(20) PRIMARY KEY, n INT)",
	}
	invoiceTables = []string{"invoices", "totals"}
)

// invoicing gives then the number of a new invoice.
func invoicing(then func(ctx context.Context, db *sql.DB, tx *sqldedup.Tx, number int64) error) program {
	return func(db *sql.DB, store *sqldedup.Store) consumer.Handler {
		return store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			result, err := tx.ExecContext(ctx, "INSERT INTO invoices (order_id) VALUES (?)", m.ID())
			if err != nil {
				return err
			}
			number, err := result.LastInsertId()
			return errors.Join(err, then(ctx, db, tx, number))
		})
	}
}

func TestCrashDoesNotBlameGapsInAutoIncrement(t *testing.T) {
	t.Parallel()
	mysqltest.Each(t, func(t *testing.T, server mysqltest.Server) {
		report, err := crashOn(t, server, orders(1), invoiceSchema, invoiceTables,
			invoicing(func(ctx context.Context, _ *sql.DB, tx *sqldedup.Tx, number int64) error {
				return outbox.Enqueue(ctx, tx, kafka.Message{Topic: "invoices", Value: fmt.Appendf(nil, "INV-%012d", number)})
			}))
		if err != nil || report.Crashes == 0 {
			t.Errorf("%v: %v", report, err)
		}
	})
}

func TestCrashCatchesWritesOnThePoolOfMySQL(t *testing.T) {
	for name, test := range map[string]struct {
		write string
		words []string
	}{
		// It rises in step with the invoices' numbers, and must not pass for one of them.
		"counter": {"INSERT INTO totals VALUES ('invoices', 1 + 0 * ?) ON DUPLICATE KEY UPDATE n = n + 1",
			[]string{`crashes just before the commit of "o1"`, "extra:   totals: name=invoices n=2"}},
		"number that was rolled back": {"INSERT IGNORE INTO totals VALUES ('first', ?)",
			[]string{"missing: totals: name=first n=<invoices.id>"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := crashOn(t, mysqltest.MySQL, orders(1), invoiceSchema, invoiceTables,
				invoicing(func(ctx context.Context, db *sql.DB, _ *sqldedup.Tx, number int64) error {
					_, err := db.ExecContext(ctx, test.write, number)
					return err
				}))
			expectCaught(t, err, test.words...)
		})
	}
}

func TestCrashCatchesAnIgnoredErrorOnMySQL(t *testing.T) {
	t.Parallel()
	_, err := crashOn(t, mysqltest.MySQL, orders(1), invoiceSchema[1:], invoiceTables[1:], func(_ *sql.DB, store *sqldedup.Store) consumer.Handler {
		return store.EffectHandler(
			func(context.Context, sqldedup.Effect, *consumer.Message) ([]byte, error) { return nil, nil },
			func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message, _ []byte) error {
				_, _ = tx.ExecContext(ctx, "INSERT INTO totals VALUES (?, 1)", m.ID())
				return nil
			})
	})
	expectCaught(t, err, "fails once", "missing: totals: name=o1")
}
