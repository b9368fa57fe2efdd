package sqldedup

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/internal/crashpoint"
	"github.com/onceward/onceward/internal/sqlrow"
	"github.com/onceward/onceward/internal/telemetry"
)

// A message has a row in onceward_calls from before its first call until it is
// applied or discarded. Whoever reads or writes that row holds the message's claim.
const callColumns = "store, scope, id, fingerprint, started_at"

// Effect is what an outside call needs in order to happen once.
type Effect struct {
	// IdempotencyKey is for the provider: 32 hexadecimal digits that depend only
	// on the store's name and the message's FirstTopic and id.
	IdempotencyKey string
	// MayHaveRun is false only if no call was ever begun for this message, in any
	// process. If it is true, and the provider ignores idempotency keys, ask the
	// provider what became of the earlier call.
	MayHaveRun bool
}

type callFunc = func(ctx context.Context, effect Effect, m *consumer.Message) ([]byte, error)

// EffectHandler is Handler for work outside the database, such as a card charge.
// call runs outside any transaction and holds no connection. Then record gets its
// result, and what record writes commits with the claim. Messages whose calls end
// together may share that transaction, so record may run more than once for one call.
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
	h := s.newHandler(1, s.dialect.workers, 1, s.oneByOne("record", func(ctx context.Context, tx *Tx, e *entry) error {
		return e.observe(cmp.Or(e.own, ctx), telemetry.Record, func(ctx context.Context) error { return record(ctx, tx, e.message, e.result) })
	}))
	h.call, h.announcing, h.recording = call, h.newGatherer(), h.newGatherer()
	return h
}

// commitEffect is the commitFunc of an EffectHandler, and takes one entry.
func (h *handler) commitEffect(ctx context.Context, entries []*entry) (span, error) {
	e := entries[0]
	if got, err := h.announcing.commit(ctx, e); err != nil || !e.announced {
		return got, err
	}
	if err := h.makeCall(ctx, e); err != nil {
		return span{0, 1}, err
	}
	if e.mayHaveRun {
		// Its record may be what failed or hung the last time.
		return h.commitRun(ctx, entries)
	}
	return h.recording.commit(ctx, e)
}

// needsCall reports whether e may not be applied until its call has been made.
func (h *handler) needsCall(e *entry) bool { return h.call != nil && !e.called }

// makeCall runs the user's call, once announceCalls has committed.
func (h *handler) makeCall(ctx context.Context, e *entry) error {
	key := dedup.IdempotencyKey(h.store.config.Name, e.key.scope, e.key.id)
	hook := crashpoint.From(ctx)
	hook.Reach(crashpoint.Point{Kind: crashpoint.Call})
	err := recovering("call", func() error {
		return e.observe(ctx, telemetry.Call, func(ctx context.Context) (err error) {
			e.result, err = h.call(ctx, Effect{key, e.mayHaveRun}, e.message)
			return err
		})
	})
	if err != nil {
		return &fault{cause: err}
	}
	hook.Reach(crashpoint.Point{Kind: crashpoint.Called})
	e.called = true
	return nil
}

// judgeCalls revises the verdicts on those of entries whose claims are ours. The
// content that the provider may have seen owns the id, though it has no claim yet.
func (t *transaction) judgeCalls(ctx context.Context, entries []*entry, verdicts []verdict) error {
	ours := slices.Concat(pick(entries, verdicts, toApply), pick(entries, verdicts, toPark))
	firsts, err := t.findCalls(ctx, ours)
	if err != nil {
		return err
	}
	var unclaimed []*entry
	for i, e := range entries {
		switch first, found := firsts[e.key]; {
		case found && first != e.fingerprint:
			verdicts[i] = isConflict
		case verdicts[i] == toApply:
			verdicts[i] = toCall
		default:
			continue
		}
		unclaimed = append(unclaimed, e)
	}
	if err := t.announceCalls(ctx, pick(entries, verdicts, toCall)); err != nil {
		return err
	}
	return t.dropClaims(ctx, unclaimed)
}

// findCalls sets each entry's mayHaveRun, and returns the fingerprints of the earlier calls.
func (t *transaction) findCalls(ctx context.Context, entries []*entry) (map[claimKey]dedup.Fingerprint, error) {
	firsts := make(map[claimKey]dedup.Fingerprint)
	for scope, ids := range idsOf(entries).lists {
		err := sqlrow.Each(ctx, t.direct.tx, "SELECT id, fingerprint FROM onceward_calls"+t.store.whereIDs(scope, ids...), func(rows *sql.Rows) error {
			var (
				id     string
				stored sql.RawBytes
				first  dedup.Fingerprint
			)
			err := rows.Scan(&id, &stored)
			copy(first[:], stored)
			firsts[claimKey{scope, id}] = first
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	for _, e := range entries {
		_, e.mayHaveRun = firsts[e.key]
	}
	return firsts, nil
}

// announceCalls follows findCalls.
func (t *transaction) announceCalls(ctx context.Context, entries []*entry) error {
	var rows []byte
	for _, e := range entries {
		if !e.mayHaveRun {
			rows = fmt.Appendf(rows, ",(%s,%s,%s,%s,%d)", t.store.name, sqlrow.AppendBytes(nil, e.key.scope),
				sqlrow.AppendBytes(nil, e.key.id), sqlrow.AppendBytes(nil, e.fingerprint[:]), time.Now().UnixMilli())
		}
	}
	if rows == nil {
		return nil
	}
	_, err := t.exec(ctx, fmt.Sprintf("INSERT INTO onceward_calls (%s) VALUES %s", callColumns, rows[1:]))
	return err
}

func (t *transaction) announceParkedCall(ctx context.Context, e *entry) error {
	if err := t.takeParked(ctx, []*entry{e}, stateParked); err != nil {
		return err
	}
	if err := t.lockFront(ctx, queueOf(e.message), []*entry{e}); err != nil {
		return err
	}
	if _, err := t.findCalls(ctx, []*entry{e}); err != nil {
		return err
	}
	if err := t.announceCalls(ctx, []*entry{e}); err != nil {
		return err
	}
	// Retention may have deleted all trace of a call that succeeded.
	pruned, err := t.store.readHorizons(ctx, t.direct.tx, []*entry{e}, "")
	e.mayHaveRun = e.mayHaveRun || pruned.cover(e)
	return err
}

func (t *transaction) forgetCalls(ctx context.Context, entries []*entry) error {
	return t.deleteRows(ctx, "onceward_calls", entries)
}
