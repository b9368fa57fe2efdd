// Package payment charges a card once for each order. No transaction can cover
// the provider, so a crash after the charge repeats the call: with the same
// idempotency key, by which the provider answers again instead of charging again.
package payment

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer/outbox"
)

// Schema suits MySQL and SQLite.
const Schema = `CREATE TABLE payments (order_id VARBINARY(255) PRIMARY KEY, charge_id TEXT NOT NULL, paid BOOLEAN NOT NULL)`

const (
	callTimeout = 20 * time.Second
	maxReply    = 64 << 10
)

// Provider takes a message's value, such as {"card": "tok_1", "cents": 1999}, as a charge.
type Provider struct {
	URL    string
	Client *http.Client
}

// Handler returns what consumer.Run needs.
func (p Provider) Handler(store *sqldedup.Store) consumer.Handler {
	return store.EffectHandler(p.Charge, Record)
}

type charge struct {
	Order string `json:"order"`
	ID    string `json:"id"`
	Paid  bool   `json:"paid"`
}

// Charge runs outside any transaction, and may run more than once.
func (p Provider) Charge(ctx context.Context, effect sqldedup.Effect, m *consumer.Message) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.URL+"/charges", bytes.NewReader(m.Value))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", effect.IdempotencyKey)
	response, err := p.Client.Do(request)
	if err != nil {
		return nil, err // the card may have been charged; the retry will tell
	}
	defer func() { _ = response.Body.Close() }()

	switch response.StatusCode {
	case http.StatusOK, http.StatusPaymentRequired: // a declined card is a result, not an error
		return io.ReadAll(io.LimitReader(response.Body, maxReply))
	case http.StatusBadRequest:
		return nil, consumer.Permanent(fmt.Errorf("the provider says %s", response.Status))
	default:
		return nil, fmt.Errorf("the provider says %s", response.Status)
	}
}

// Record commits with the message's claim, and so happens once.
func Record(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message, reply []byte) error {
	var c charge
	if err := json.Unmarshal(reply, &c); err != nil || c.ID == "" {
		return fmt.Errorf("the provider's reply is no charge: %.100q", reply)
	}
	c.Order = m.ID()
	event, err := json.Marshal(c)
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "INSERT INTO payments VALUES (?, ?, ?)", []byte(c.Order), c.ID, c.Paid); err != nil {
		return err
	}
	return outbox.Enqueue(ctx, tx, kafka.Message{Topic: "payments", Key: m.Key, Value: event})
}
