// Package kafkago adds dedup to a plain kafka-go consumer, and changes nothing else.
package kafkago

import (
	"context"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
)

// Reader is the part of *kafka.Reader that Bill needs.
type Reader interface {
	FetchMessage(ctx context.Context) (kafka.Message, error)
	CommitMessages(ctx context.Context, messages ...kafka.Message) error
}

// Bill books each order once, however often it is sent or delivered. After an
// error, start again with a new reader: what was not committed comes again.
func Bill(ctx context.Context, reader Reader, store *sqldedup.Store) error {
	for {
		m, err := reader.FetchMessage(ctx)
		if err != nil {
			return err
		}
		request := dedup.Request{Scope: m.Topic, ID: orderID(m), Key: m.Key, Payload: m.Value, Time: m.Time}
		_, err = store.Do(ctx, request, func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
			_, err := tx.ExecContext(ctx, "INSERT INTO bookings (customer, cents) VALUES (?, ?)", string(m.Key), string(m.Value))
			return nil, err
		})
		// A conflict is an id reused with other content. The store keeps it for a person to see.
		if err != nil && !errors.Is(err, dedup.ErrConflict) {
			return fmt.Errorf("partition %d, offset %d: %w", m.Partition, m.Offset, err)
		}
		if err := reader.CommitMessages(ctx, m); err != nil {
			return err
		}
	}
}

func orderID(m kafka.Message) string {
	for _, h := range m.Headers {
		if h.Key == "idempotency-key" {
			return string(h.Value)
		}
	}
	return ""
}
