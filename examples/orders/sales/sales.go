// Package sales is the sample shop's business logic, and the part to copy into
// a service. It knows nothing of duplicates: run twice on one order, it would
// charge twice. The stores see to it that it is not.
package sales

import (
	"context"
	"encoding/json"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer/outbox"
)

// Order is the value of a message. Send it with Customer as the key, which
// keeps each customer's orders in sequence, and with ID as its id.
type Order struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Lines    []Item `json:"lines"`
}

// Item is a line of an order. A cancellation has a negative quantity.
type Item struct {
	SKU       string `json:"sku"`
	Quantity  int64  `json:"quantity"`
	UnitCents int64  `json:"unit_cents"`
}

// TotalCents is what the customer is charged.
func (o Order) TotalCents() (total int64) {
	for _, it := range o.Lines {
		total += it.Quantity * it.UnitCents
	}
	return total
}

// Tables returns the statements that create the tables, given the type for names.
func Tables(name string) []string {
	return []string{
		// A real shop would make these two ids unique. Here that would be a second
		// guard, and hide it if the first ever let a message through twice.
		"CREATE TABLE IF NOT EXISTS orders (id " + name + " NOT NULL, total_cents BIGINT NOT NULL)",
		"CREATE TABLE IF NOT EXISTS confirmations (order_id " + name + " NOT NULL)",
		"CREATE TABLE IF NOT EXISTS customers (id " + name + " NOT NULL PRIMARY KEY, balance_cents BIGINT NOT NULL)",
		"CREATE TABLE IF NOT EXISTS stock (sku " + name + " NOT NULL PRIMARY KEY, sold BIGINT NOT NULL)",
	}
}

var (
	orders        = sqldedup.Table{Name: "orders", Columns: []string{"id", "total_cents"}}
	confirmations = sqldedup.Table{Name: "confirmations", Columns: []string{"order_id"}}
	balance       = sqldedup.Counter{Table: "customers", Key: []string{"id"}, Column: "balance_cents"}
	sold          = sqldedup.Counter{Table: "stock", Key: []string{"sku"}, Column: "sold"}
)

// Book applies each order, and publishes its confirmation to a topic. The
// claim, the writes and the confirmation commit together. All are buffered, so
// hundreds of orders share a handful of statements.
func Book(store *sqldedup.Store, confirmationTopic string) consumer.Handler {
	return store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		var o Order
		if err := json.Unmarshal(m.Value, &o); err != nil {
			return consumer.Permanent(err)
		}
		tx.Insert(orders, o.ID, o.TotalCents())
		tx.Add(balance, o.TotalCents(), o.Customer)
		for _, it := range o.Lines {
			tx.Add(sold, it.Quantity, it.SKU)
		}
		return outbox.Enqueue(ctx, tx, kafka.Message{Topic: confirmationTopic, Key: m.Key, Value: []byte(o.ID)})
	})
}

// Confirm sends each confirmation, by putting it in a table that stands for the mail queue.
func Confirm(store *sqldedup.Store) consumer.Handler {
	return store.Handler(func(_ context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		tx.Insert(confirmations, string(m.Value))
		return nil
	})
}

// ConfirmByRedis is Confirm for a mail queue that is a Redis list.
func ConfirmByRedis(guard *redisdedup.Guard, list string) consumer.Handler {
	return guard.Handler(func(ctx context.Context, lease *redisdedup.Lease, m *consumer.Message) error {
		lease.Queue().RPush(ctx, list, m.Value)
		return nil
	})
}
