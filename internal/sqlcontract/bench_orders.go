package sqlcontract

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
)

type order struct {
	Customer string
	Lines    []line
}

type line struct {
	SKU       string
	Quantity  int64
	UnitCents int64 `json:"unit_cents"`
}

func (o order) total() (cents int64) {
	for _, l := range o.Lines {
		cents += l.Quantity * l.UnitCents
	}
	return cents
}

// loadOrders reads the JSON Lines file that ONCEWARD_ORDERS names. Without one it
// makes up orders of a shop's shape: two dozen lines, best sellers, and cancellations.
func loadOrders(b *testing.B) [][]byte {
	if file := os.Getenv("ONCEWARD_ORDERS"); file != "" {
		text, err := os.ReadFile(file)
		Must(b, err)
		return slices.Collect(bytes.Lines(text))
	}
	random := rand.New(rand.NewPCG(1, 1))
	skus, values := rand.NewZipf(random, 1.1, 100, 3000), make([][]byte, 5000)
	for i := range values {
		o, lines, sign := order{Customer: fmt.Sprint(random.IntN(1750))}, 1+random.IntN(48), int64(1)
		if random.IntN(6) == 0 {
			lines, sign = 1+random.IntN(3), -1
		}
		for range lines {
			o.Lines = append(o.Lines, line{fmt.Sprint(20000 + skus.Uint64()), sign * (1 + random.Int64N(12)), 255})
		}
		var err error
		values[i], err = json.Marshal(o)
		Must(b, err)
	}
	return values
}

// benchOrders has each order insert a row, and add to its customer and to the
// stock of each line. Decoding is left out: it costs the same either way.
func benchOrders(b *testing.B, d Database) {
	values := loadOrders(b)
	orders := make([]order, len(values))
	for i, value := range values {
		Must(b, json.Unmarshal(value, &orders[i]))
	}
	orderOf := func(m *consumer.Message) order { return orders[int(m.Offset)%len(orders)] }
	setUp := func(b *testing.B) *Fixture {
		f := newBench(b, d)
		for _, table := range []string{"customers", "stock"} {
			f.Exec("CREATE TABLE " + table + " (k " + d.Exact + " PRIMARY KEY, n BIGINT NOT NULL)")
		}
		b.Cleanup(func() {
			var cents, units int64
			for i := range b.N {
				cents += orders[i%len(orders)].total()
				for _, l := range orders[i%len(orders)].Lines {
					units += l.Quantity
				}
			}
			Equal(b, "sums", f.Rows("SELECT SUM(n) FROM customers UNION ALL SELECT SUM(n) FROM stock"), strings.Fields(fmt.Sprint(cents, units)))
		})
		return f
	}

	b.Run("Buffered", func(b *testing.B) {
		customers, stock := CounterIn("customers"), CounterIn("stock")
		h := setUp(b).Store.Handler(func(_ context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			o := orderOf(m)
			Buffer(tx, m.ID())
			tx.Add(customers, o.total(), o.Customer)
			for _, l := range o.Lines {
				tx.Add(stock, l.Quantity, l.SKU)
			}
			return nil
		})
		measure(b, values, h.Pace, func(run []*consumer.Message) (int, error) { return Handle(b.Context(), h, run) })
	})
	for _, workers := range []int{1, 4, callers} {
		if workers > 1 && d.SingleWriter {
			break
		}
		b.Run(fmt.Sprintf("TransactionPerOrderByHand/%dWorkers", workers), func(b *testing.B) {
			f := setUp(b)
			f.Exec("CREATE TABLE seen (id VARCHAR(64) NOT NULL PRIMARY KEY)")
			measureSingly(b, values, workers, func(m *consumer.Message) error { return bookByHand(b.Context(), f.DB, d, m.ID(), orderOf(m)) })
		})
	}
}

// bookByHand is what a careful programmer writes: all lines in one statement, sorted against deadlocks.
func bookByHand(ctx context.Context, db *sql.DB, d Database, id string, o order) error {
	var lines []any
	for _, l := range slices.SortedFunc(slices.Values(o.Lines), func(a, b line) int { return strings.Compare(a.SKU, b.SKU) }) {
		lines = append(lines, l.SKU, l.Quantity)
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	for _, statement := range []struct {
		query string
		args  []any
	}{
		{"INSERT INTO seen (id) VALUES (?)", []any{id}},
		{"INSERT INTO effects (id) VALUES (?)", []any{id}},
		{"INSERT INTO customers (k, n) VALUES (?,?)" + d.OrAdd, []any{o.Customer, o.total()}},
		{"INSERT INTO stock (k, n) VALUES (?,?)" + strings.Repeat(",(?,?)", len(o.Lines)-1) + d.OrAdd, lines},
	} {
		if _, err := tx.ExecContext(ctx, statement.query, statement.args...); err != nil {
			return err
		}
	}
	return tx.Commit()
}
