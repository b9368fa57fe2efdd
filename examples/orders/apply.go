package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer"
)

// message is how an order travels. The key keeps each customer's orders in
// sequence, and the id lets the store know a copy.
func (e entry) message(topic string) kafka.Message {
	return producer.WithID(kafka.Message{Topic: topic, Key: []byte(e.Customer), Value: e.body}, e.ID)
}

// exactlyOnce is the consumers' handler. The store claims each order's id in
// the transaction that apply writes to, and passes on only the fresh ones.
func (d *database) exactlyOnce() consumer.Handler {
	return d.store.BatchHandler(func(ctx context.Context, tx *sqldedup.Tx, fresh []*consumer.Message) error {
		return d.apply(ctx, tx, fresh)
	})
}

// apply is the shop's business logic. It knows nothing of duplicates: run twice
// on one order, it charges twice.
func (d *database) apply(ctx context.Context, tx executor, messages []*consumer.Message) error {
	var orders []row[string, int64]
	charged, sold := map[string]int64{}, map[string]int64{}
	for _, m := range messages {
		var o order
		if err := json.Unmarshal(m.Value, &o); err != nil {
			return consumer.Permanent(err)
		}
		total := o.totalCents()
		orders = append(orders, row[string, int64]{o.ID, total})
		charged[o.Customer] += total
		for _, it := range o.Lines {
			sold[it.SKU] += it.Quantity
		}
	}
	if err := insert(ctx, tx, "orders (id, total_cents)", orders, ""); err != nil {
		return err
	}
	if err := d.add(ctx, tx, "customers", "id", "balance_cents", charged); err != nil {
		return err
	}
	return d.add(ctx, tx, "stock", "sku", "sold", sold)
}

// add raises counters. It sorts them, so that transactions which share rows
// lock them in one order and do not deadlock.
func (d *database) add(ctx context.Context, tx executor, table, key, counter string, amounts map[string]int64) error {
	rows := make([]row[string, int64], 0, len(amounts))
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		rows = append(rows, row[string, int64]{name, amounts[name]})
	}
	return insert(ctx, tx, fmt.Sprintf("%s (%s, %s)", table, key, counter), rows, fmt.Sprintf(d.addTo, key, counter))
}
