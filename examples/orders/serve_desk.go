package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer/outbox"
)

// maxWaiting is the most requests that may be at the desk at once.
const maxWaiting = 256

var (
	errInProgress = errors.New("the first request with this Idempotency-Key has not been answered yet")
	errBusy       = fmt.Errorf("%d requests are waiting already", maxWaiting)
	errClosed     = errors.New("the shop is closing")
)

// desk takes orders from the HTTP API.
type desk struct {
	db   *database
	book *book

	// turn is held while an order is written, as the book numbers its rows without gaps.
	// A service with no such book needs none: store.Do is safe for concurrent use.
	turn   chan struct{}
	closed chan struct{}

	mu   sync.Mutex
	keys map[string]bool // of the requests in progress

	taken, takenBytes atomic.Int64 // in this run, which has the limits of an input
	resent            atomic.Int64 // known orders under new keys
}

func newDesk(db *database, book *book) *desk {
	return &desk{db: db, book: book, turn: make(chan struct{}, 1), closed: make(chan struct{}), keys: map[string]bool{}}
}

// place accepts an order once for each key. The key's claim, the answer, the row in
// the book and the message in the outbox commit together, so an order that was answered
// will be sent, even if the brokers are down or the process dies. After a refusal the key is still free.
func (d *desk) place(ctx context.Context, key string, e entry) (dedup.Result, error) {
	leave, err := d.awaitTurn(ctx, key)
	if err != nil {
		return dedup.Result{}, err
	}
	defer leave()
	// With logins, make the customer the Scope, so that nobody gets another's answer.
	request := dedup.Request{Scope: "POST /orders", ID: key, Payload: e.body}
	return d.db.keys.Do(ctx, request, func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
		if d.taken.Load() >= maxOrders || d.takenBytes.Load()+int64(len(e.body)) > maxInputBytes {
			return nil, fmt.Errorf("one run takes %s keys and %d MiB of orders; restart the shop, or %w", grouped(maxOrders), maxInputBytes>>20, errFull)
		}
		known, err := d.book.enter(ctx, tx, e)
		if err != nil {
			return nil, err
		}
		if err := outbox.Enqueue(ctx, tx, e.message(d.db.topic)); err != nil {
			return nil, err
		}
		tx.AfterCommit(func() { d.count(e, known) })
		return json.Marshal(receiptFor(e, accepted))
	})
}

func (d *desk) count(e entry, known bool) {
	d.taken.Add(1)
	d.takenBytes.Add(int64(len(e.body)))
	if known {
		d.resent.Add(1)
	}
}

// awaitTurn refuses a key that is in progress, as the Idempotency-Key draft asks.
// That only saves a wait: by itself, store.Do would hold the request for the first one's answer.
func (d *desk) awaitTurn(ctx context.Context, key string) (leave func(), err error) {
	if err := d.join(key); err != nil {
		return nil, err
	}
	select {
	case d.turn <- struct{}{}:
		return func() { d.forget(key); <-d.turn }, nil
	case <-d.closed:
		err = errClosed
	case <-ctx.Done():
		err = ctx.Err()
	}
	d.forget(key)
	return nil, err
}

func (d *desk) join(key string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case isClosed(d.closed):
		return errClosed
	case d.keys[key]:
		return errInProgress
	case len(d.keys) == maxWaiting:
		return errBusy
	}
	d.keys[key] = true
	return nil
}

func (d *desk) forget(key string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.keys, key)
}

// close turns further requests away. Call it once.
func (d *desk) close() { close(d.closed) }

// awaitClosed returns nil once the desk is closed and has written its last order.
func (d *desk) awaitClosed(ctx context.Context) error {
	select {
	case <-d.closed:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case d.turn <- struct{}{}: // for good
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
