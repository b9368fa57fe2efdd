// Package inventory reserves the stock for an order: all of its lines, or none.
// Each order gets one answer through the outbox, however often it is delivered.
package inventory

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer/outbox"
)

// Schema suits MySQL and SQLite.
const Schema = `CREATE TABLE stock (sku VARBINARY(64) PRIMARY KEY, available BIGINT NOT NULL)`

type line struct {
	SKU      string `json:"sku"`
	Quantity int64  `json:"quantity"`
}

type answer struct {
	Order    string `json:"order"`
	Reserved bool   `json:"reserved"`
	Reason   string `json:"reason,omitempty"`
}

var errOutOfStock = errors.New("out of stock")

// Reserve is the function for store.Handler.
func Reserve(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
	var lines []line
	if err := json.Unmarshal(m.Value, &lines); err != nil {
		return consumer.Permanent(err) // parks it for a person to see
	}
	if len(lines) == 0 {
		return consumer.Permanent(errors.New("the order has no lines"))
	}

	// If the third line is out of stock, the savepoint puts back the first two.
	err := tx.Savepoint(ctx, func() error {
		for _, l := range lines {
			if err := take(ctx, tx, l); err != nil {
				return err
			}
		}
		return nil
	})
	a := answer{Order: m.ID(), Reserved: err == nil}
	if errors.Is(err, errOutOfStock) {
		// A rejection is the order's outcome, not a failure: it commits with the
		// claim, so a resend cannot get another answer once stock is back.
		a.Reason = err.Error()
	} else if err != nil {
		return err
	}
	value, err := json.Marshal(a)
	if err != nil {
		return err
	}
	return outbox.Enqueue(ctx, tx, kafka.Message{Topic: "reservations", Key: m.Key, Value: value})
}

// take checks and subtracts in one statement, so two orders cannot both get the last unit.
func take(ctx context.Context, tx *sqldedup.Tx, l line) error {
	if l.Quantity <= 0 {
		return consumer.Permanent(fmt.Errorf("the quantity of %.64q is %d", l.SKU, l.Quantity))
	}
	result, err := tx.ExecContext(ctx, "UPDATE stock SET available = available - ? WHERE sku = ? AND available >= ?",
		l.Quantity, []byte(l.SKU), l.Quantity)
	if err != nil {
		return err
	}
	changed, err := result.RowsAffected()
	if err == nil && changed == 0 {
		return fmt.Errorf("%.64s is %w", l.SKU, errOutOfStock)
	}
	return err
}
