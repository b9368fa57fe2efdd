// Package payment charges a card once for each order. No transaction can cover
// the provider, so a crash after the charge repeats the call. It then asks the
// provider for the first charge, as providers forget idempotency keys after a day
// or so, and a parked order can wait for longer. The key stops calls that overlap.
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
// It keeps a reference with each charge, and finds the charge by it.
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
	Paid  *bool  `json:"paid"` // nil if the reply does not say, which is no decline
}

// Charge runs outside any transaction, and may run more than once.
func (p Provider) Charge(ctx context.Context, effect sqldedup.Effect, m *consumer.Message) ([]byte, error) {
	if effect.MayHaveRun {
		switch status, reply, err := p.call(ctx, http.MethodGet, effect.IdempotencyKey, nil); {
		case err != nil || status == http.StatusOK:
			return reply, err
		case status != http.StatusNotFound:
			return nil, fmt.Errorf("the provider cannot say whether it has charged: status %d", status)
		}
	}
	switch status, reply, err := p.call(ctx, http.MethodPost, effect.IdempotencyKey, m.Value); {
	case err != nil:
		return nil, err // the card may have been charged; the retry will tell
	case status == http.StatusOK, status == http.StatusCreated, status == http.StatusPaymentRequired:
		return reply, nil // a declined card is a result, not an error
	case status == http.StatusBadRequest:
		return nil, consumer.Permanent(fmt.Errorf("the provider refuses the charge: %.100q", reply))
	default:
		return nil, fmt.Errorf("the provider answers with status %d", status)
	}
}

func (p Provider) call(ctx context.Context, method, key string, body []byte) (status int, reply []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, p.URL+"/charges?reference="+key, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", key)
	response, err := p.Client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	reply, err = io.ReadAll(io.LimitReader(response.Body, maxReply))
	return response.StatusCode, reply, err
}

// Record commits with the message's claim, and so happens once.
func Record(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message, reply []byte) error {
	var c charge
	if err := json.Unmarshal(reply, &c); err != nil || c.ID == "" || c.Paid == nil {
		return fmt.Errorf("the provider's reply is no charge: %.100q", reply)
	}
	c.Order = m.ID()
	event, err := json.Marshal(c)
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "INSERT INTO payments VALUES (?, ?, ?)", []byte(c.Order), c.ID, *c.Paid); err != nil {
		return err
	}
	return outbox.Enqueue(ctx, tx, kafka.Message{Topic: "payments", Key: m.Key, Value: event})
}
