// Package checkout takes orders over HTTP. A client that hears nothing sends its
// request again under the same Idempotency-Key, and gets the first answer. The
// order and its event commit together; run outbox.Relay to send the events.
package checkout

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer/outbox"
)

// Schema suits MySQL and SQLite.
const Schema = `CREATE TABLE orders (id CHAR(26) PRIMARY KEY, customer VARBINARY(255) NOT NULL, cents BIGINT NOT NULL)`

const maxBody = 64 << 10

var errInvalid = errors.New(`the body must be like {"cents": 1999}, with more than 0 cents`)

type order struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
}

// Handler serves the checkout. customerOf is your authentication: it returns who
// has signed in, or "". Keys are per customer, so none can read another's answer.
func Handler(store *sqldedup.Store, customerOf func(*http.Request) string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", func(w http.ResponseWriter, r *http.Request) {
		customer, key := customerOf(r), r.Header.Get("Idempotency-Key")
		if customer == "" {
			http.Error(w, "sign in first", http.StatusForbidden)
			return
		}
		if key == "" || len(key) > dedup.MaxIDBytes {
			http.Error(w, "send an Idempotency-Key header of 1 to 255 bytes", http.StatusBadRequest)
			return
		}
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
		if err != nil {
			refuse(w, errors.Join(errInvalid, err))
			return
		}
		result, err := store.Do(r.Context(), dedup.Request{Scope: customer, ID: key, Payload: body},
			func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) { return place(ctx, tx, customer, body) })
		if err != nil {
			refuse(w, err)
			return
		}
		if result.Duplicate {
			w.Header().Set("Idempotent-Replayed", "true")
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(result.Value) // a client that misses it asks again
	})
	return mux
}

// place returns the answer, which the store keeps for replays. After an error
// nothing is kept, so the key can be used for a corrected request.
func place(ctx context.Context, tx *sqldedup.Tx, customer string, body []byte) ([]byte, error) {
	var o order
	if json.Unmarshal(body, &o) != nil || o.Cents <= 0 {
		return nil, errInvalid
	}
	o.ID = rand.Text()
	answer, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	if _, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES (?, ?, ?)", o.ID, []byte(customer), o.Cents); err != nil {
		return nil, err
	}
	return answer, outbox.Enqueue(ctx, tx, kafka.Message{Topic: "orders", Key: []byte(customer), Value: answer})
}

func refuse(w http.ResponseWriter, err error) {
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		http.Error(w, "the body is over 64 KiB", http.StatusRequestEntityTooLarge)
	case errors.Is(err, errInvalid):
		http.Error(w, errInvalid.Error(), http.StatusBadRequest)
	case errors.Is(err, dedup.ErrTooLarge):
		http.Error(w, "the customer id is over 255 bytes", http.StatusBadRequest)
	case errors.Is(err, dedup.ErrConflict):
		http.Error(w, "this Idempotency-Key was used with another body", http.StatusUnprocessableEntity)
	default:
		// The order may have been placed. Only the same key can tell.
		slog.Error("checkout failed", "error", err)
		w.Header().Set("Retry-After", "1")
		http.Error(w, "send the request again, with the same Idempotency-Key", http.StatusServiceUnavailable)
	}
}
