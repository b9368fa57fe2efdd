package sqldedup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/internal/crashpoint"
	"github.com/onceward/onceward/internal/sqlrow"
)

// A message has a row in onceward_calls from before its first call until it is
// applied or discarded. Whoever reads or writes that row holds the message's claim.
const callColumns = "store, scope, id, fingerprint, started_at"

// Effect is what an outside call needs in order to happen once.
type Effect struct {
	// IdempotencyKey is for the provider: 32 hexadecimal digits that depend only
	// on the store's name and the message's topic and id.
	IdempotencyKey string
	// MayHaveRun is false only if no call was ever begun for this message, in any
	// process. If it is true, and the provider ignores idempotency keys, ask the
	// provider what became of the earlier call.
	MayHaveRun bool
}

type callFunc = func(ctx context.Context, effect Effect, m *consumer.Message) ([]byte, error)

// EffectHandler is Handler for work outside the database, such as a card charge.
// call runs outside any transaction and holds no connection. Then record gets its
// result, and what record writes commits with the claim.
//
// Neither is called for a duplicate, a conflict or a message that waits behind a
// parked one. If either fails, or the process dies, call runs again with the same
// key; after a rebalance, two calls may even overlap. Only the provider can make
// them one. A declined card is thus a result to record, not an error.
func (s *Store) EffectHandler(
	call func(ctx context.Context, effect Effect, m *consumer.Message) (result []byte, err error),
	record func(ctx context.Context, tx *Tx, m *consumer.Message, result []byte) error,
) consumer.Handler {
	// Calls overlap however few connections there are.
	h := s.newHandler(1, s.dialect.workers, 1, func(ctx context.Context, tx *Tx, fresh []*entry) (span, error) {
		e := fresh[0]
		if err := tx.forgetCall(ctx, e); err != nil {
			return span{0, 1}, err
		}
		return span{0, 1}, recovering("record", func() error { return record(ctx, tx, e.message, e.result) })
	})
	h.call = call
	return h
}

// needsCall reports whether e may not be applied until its call has been made.
func (h *handler) needsCall(e *entry) bool { return h.call != nil && !e.called }

// makeCall runs the user's call, once announceCall has committed.
func (h *handler) makeCall(ctx context.Context, e *entry) error {
	key := dedup.IdempotencyKey(h.store.config.Name, e.key.scope, e.key.id)
	hook := crashpoint.From(ctx)
	hook.Reach(crashpoint.Point{Kind: crashpoint.Call})
	err := recovering("call", func() (err error) {
		e.result, err = h.call(ctx, Effect{key, e.mayHaveRun}, e.message)
		return err
	})
	if err != nil {
		return &fault{cause: err}
	}
	hook.Reach(crashpoint.Point{Kind: crashpoint.Called})
	e.called = true
	return nil
}

// judgeCall revises the verdict on e, whose claim is ours. The content that the
// provider may have seen owns the id, though it has no claim yet.
func (t *transaction) judgeCall(ctx context.Context, e *entry, v verdict) (verdict, error) {
	first, err := t.findCall(ctx, e)
	switch {
	case err != nil:
		return v, err
	case e.mayHaveRun && first != e.fingerprint:
		v = isConflict
	case v == toPark:
		return v, nil
	default:
		v, err = toCall, t.announceCall(ctx, e)
	}
	if err != nil {
		return v, err
	}
	return v, t.dropClaims(ctx, []*entry{e})
}

// findCall sets e.mayHaveRun, and returns the fingerprint of the earlier call if there was one.
func (t *transaction) findCall(ctx context.Context, e *entry) (first dedup.Fingerprint, err error) {
	var stored []byte
	err = t.direct.tx.QueryRowContext(ctx, "SELECT fingerprint FROM onceward_calls"+t.store.whereClaim(e)).Scan(&stored)
	if e.mayHaveRun = err == nil; errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	copy(first[:], stored)
	return first, err
}

// announceCall follows findCall.
func (t *transaction) announceCall(ctx context.Context, e *entry) error {
	if e.mayHaveRun {
		return nil
	}
	_, err := t.exec(ctx, fmt.Sprintf("INSERT INTO onceward_calls (%s) VALUES (%s,%s,%s,%s,%d)", callColumns, t.store.name,
		sqlrow.AppendBytes(nil, e.key.scope), sqlrow.AppendBytes(nil, e.key.id), sqlrow.AppendBytes(nil, e.fingerprint[:]), time.Now().UnixMilli()))
	return err
}

func (t *transaction) announceParkedCall(ctx context.Context, e *entry) error {
	if err := t.takeParked(ctx, []*entry{e}, stateParked); err != nil {
		return err
	}
	if err := t.lockFront(ctx, queueOf(e.message), []*entry{e}); err != nil {
		return err
	}
	if _, err := t.findCall(ctx, e); err != nil {
		return err
	}
	if err := t.announceCall(ctx, e); err != nil {
		return err
	}
	// Retention may have deleted all trace of a call that succeeded.
	pruned, err := t.store.readHorizons(ctx, t.direct.tx, []*entry{e}, "")
	e.mayHaveRun = e.mayHaveRun || pruned.cover(e)
	return err
}

func (t *Tx) forgetCall(ctx context.Context, e *entry) error {
	_, err := t.direct.tx.ExecContext(ctx, "DELETE FROM onceward_calls"+t.store.whereClaim(e))
	return err
}
