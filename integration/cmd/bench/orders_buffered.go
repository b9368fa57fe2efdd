package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql/driver"
	"encoding/json"
	"slices"
	"strings"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/examples/orders/sales"
)

const (
	// One order in resendEvery is sent again, resendAfter orders later or at the end.
	resendEvery = 10
	resendAfter = 300
)

func ordersBuffered(ctx context.Context, r *rig) (contest, error) {
	ours, peer, store, err := r.newLedgers(ctx, books{
		schema:  sales.Tables("VARBINARY(255)"),
		reset:   []string{"TRUNCATE orders", "TRUNCATE customers", "TRUNCATE stock"},
		backlog: func(n int) ([]message, map[string]tally) { return orderBacklog(r.book[:n]) },
	})
	if err != nil {
		return contest{}, err
	}
	var (
		orders  = sqldedup.Table{Name: "orders", Columns: []string{"id", "total_cents"}}
		balance = sqldedup.Counter{Table: "customers", Key: []string{"id"}, Column: "balance_cents"}
		sold    = sqldedup.Counter{Table: "stock", Key: []string{"sku"}, Column: "sold"}
	)
	book := store.Handler(func(_ context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		var o sales.Order
		if err := json.Unmarshal(m.Value, &o); err != nil {
			return err
		}
		tx.Insert(orders, o.ID, o.TotalCents())
		tx.Add(balance, o.TotalCents(), o.Customer)
		for _, it := range o.Lines {
			tx.Add(sold, it.Quantity, it.SKU)
		}
		return nil
	})
	source := "generated orders (no --orders was given)"
	if r.orders != "" {
		source = "the orders of " + r.orders
	}
	return contest{
		work: source + ", 10% resent, into MySQL: a row, the customer's balance and the stock of each line",
		size: r.sized(len(r.book)),
		ours: ours.trial(byConsumer(book)),
		peer: peer.byTransactions(effect{writes: orderWrites}, 16, 4, 32, 64, 128),
	}, nil
}

func orderBacklog(orders []sales.Order) (messages []message, want map[string]tally) {
	count, cents, balances, sold := tally{}, tally{}, tally{}, tally{}
	prefix := rand.Text()[:6]
	var due []message
	for i, o := range orders {
		value, _ := json.Marshal(o) // Strings and integers always encode.
		m := message{prefix + o.ID, o.Customer, value}
		if messages = append(messages, m); i%resendEvery == 0 {
			due = append(due, m)
		}
		if len(due) > resendAfter/resendEvery {
			messages, due = append(messages, due[0]), due[1:]
		}
		count[o.ID], cents[o.ID] = 1, o.TotalCents()
		balances[o.Customer] += o.TotalCents()
		for _, it := range o.Lines {
			sold[it.SKU] += it.Quantity
		}
	}
	return append(messages, due...), map[string]tally{
		"SELECT id, 1 FROM orders": count, "SELECT id, total_cents FROM orders": cents,
		"SELECT id, balance_cents FROM customers": balances, "SELECT sku, sold FROM stock": sold,
	}
}

// orderWrites puts all lines in one statement, sorted against deadlocks, and last, as others wait for those rows.
func orderWrites(_ string, value []byte) ([]statement, error) {
	var o sales.Order
	if err := json.Unmarshal(value, &o); err != nil {
		return nil, err
	}
	slices.SortFunc(o.Lines, func(a, b sales.Item) int { return cmp.Compare(a.SKU, b.SKU) })
	lines := make([]driver.Value, 0, 2*len(o.Lines))
	for _, it := range o.Lines {
		lines = append(lines, it.SKU, it.Quantity)
	}
	return []statement{
		{"INSERT INTO orders VALUES (?,?)", []driver.Value{o.ID, o.TotalCents()}},
		{"INSERT INTO customers VALUES (?,?) ON DUPLICATE KEY UPDATE balance_cents = balance_cents + VALUES(balance_cents)", []driver.Value{o.Customer, o.TotalCents()}},
		{"INSERT INTO stock VALUES (?,?)" + strings.Repeat(",(?,?)", len(o.Lines)-1) + " ON DUPLICATE KEY UPDATE sold = sold + VALUES(sold)", lines},
	}, nil
}
