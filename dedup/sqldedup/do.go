package sqldedup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/internal/limits"
	"github.com/onceward/onceward/dedup/internal/traced"
)

// Do commits what fn writes through tx, together with request's claim, unless
// the request has taken effect before. Then it returns the first call's value
// instead. A call that meets another in progress waits for its outcome.
//
// If fn fails or panics, nothing is kept, and Do returns its error or passes the
// panic on. fn may run more than once, as after a deadlock. Its value may have
// at most dedup.MaxValueBytes bytes.
//
// Do's own errors wrap those of package dedup. It parks nothing,
// and does not wait behind parked messages of request.Key. Under Config.Retention,
// a call now and then prunes some old ids before it returns.
func (s *Store) Do(
	ctx context.Context, request dedup.Request, fn func(ctx context.Context, tx *Tx) ([]byte, error),
) (dedup.Result, error) {
	return traced.Do(ctx, s.telemetry, request, func(ctx context.Context) (dedup.Result, error) { return s.do(ctx, request, fn) })
}

func (s *Store) do(ctx context.Context, request dedup.Request, fn func(context.Context, *Tx) ([]byte, error)) (dedup.Result, error) {
	e, err := s.requestEntry(request)
	if err != nil {
		return dedup.Result{}, err
	}
	// Where a read ahead of fn would bind it, the horizon is read before the transaction and after fn.
	around := s.dialect.readsBind && !request.Time.IsZero()
	if around {
		if _, err := s.expire(ctx, s.db, []*entry{e}, ""); err != nil {
			return dedup.Result{}, outage(err)
		}
	}
	var answer answer
	err = s.transact(ctx, func(t *transaction) (err error) {
		if answer, err = t.claimRequest(ctx, e, !around, ""); err != nil || t.stats.Applied == 0 {
			return err
		}
		if answer.result.Value, err = t.applyRequest(ctx, e, fn); err == nil && around {
			err = t.checkHorizons(ctx, []*entry{e})
		}
		return err
	})
	if f, blamed := errors.AsType[*fault](err); blamed {
		return dedup.Result{}, f.cause
	} else if err != nil {
		return dedup.Result{}, outage(err)
	}
	s.eraseRetention(ctx)
	s.sweepIfDue(ctx)
	return answer.result, answer.refusal
}

// Claim claims request's id in a transaction of your own, on the store's database.
// If the result is no Duplicate, write the request's effect in tx and commit. It lets
// an old consumer record ids before Handler takes over, and does not count in Stats.
//
// Call it first in tx. After dedup.ErrConflict, commit to keep the conflict. After
// dedup.ErrUnavailable, which includes a deadlock, tx has been rolled back. If
// request has a Time, pruning of its scope may wait for tx to end.
//
// Unlike Do it cannot guard tx: if you go on after an error that ended the
// transaction, your writes commit without their claim.
func (s *Store) Claim(ctx context.Context, tx *sql.Tx, request dedup.Request) (dedup.Result, error) {
	e, err := s.requestEntry(request)
	if err != nil {
		return dedup.Result{}, err
	}
	t := s.newTransaction(ctx)
	t.direct.tx = tx
	// At a level that we do not know, only a locking read is fresh and fixes no snapshot.
	answer, err := t.claimRequest(ctx, e, true, s.dialect.forShare)
	if err != nil {
		_ = tx.Rollback() // err says more
		return dedup.Result{}, outage(err)
	}
	return answer.result, answer.refusal
}

func (s *Store) requestEntry(request dedup.Request) (*entry, error) {
	if err := request.Validate(); err != nil {
		return nil, fmt.Errorf("sqldedup: %w", err)
	}
	m := consumer.NewMessage(kafka.Message{
		Topic: request.Scope, Partition: -1, Offset: -1, Key: request.Key, Value: request.Payload, Time: request.Time,
	}, request.ID, 1)
	return &entry{message: m, key: claimKey{request.Scope, request.ID}, fingerprint: s.config.Fingerprint(contentOf(m))}, nil
}

// answer is what the caller is told once the transaction has committed.
type answer struct {
	result  dedup.Result
	refusal error
}

// claimRequest claims e, and counts it in t.stats, as applied if it is fresh.
// If readHorizon is true it does that once it has the claim, with ending after the
// WHERE clause. Otherwise it goes by what is known of e.
func (t *transaction) claimRequest(ctx context.Context, e *entry, readHorizon bool, ending string) (answer, error) {
	entries := []*entry{e}
	claims, err := t.claim(ctx, entries)
	earlier, found := claims[e.key]
	if err == nil && !found && readHorizon && !e.message.Time.IsZero() {
		_, err = t.store.expire(ctx, t.direct.tx, entries, ending)
	}
	if err != nil {
		return answer{}, err
	}
	refuse := func(why error) answer {
		return answer{refusal: fmt.Errorf("sqldedup: scope %q, id %q: %w", e.key.scope, e.key.id, why)}
	}
	switch {
	case !found && e.cause != nil:
		return refuse(dedup.ErrExpired), t.dropClaims(ctx, entries)
	case !found:
		t.stats.Applied++
		return answer{}, nil
	case earlier.fingerprint != e.fingerprint:
		t.stats.Conflicts++
		return refuse(dedup.ErrConflict), t.keepRequestConflict(ctx, e)
	}
	t.stats.Duplicates++
	switch earlier.state {
	case stateParked:
		return refuse(dedup.ErrParked), nil
	case stateDiscarded:
		return refuse(dedup.ErrDiscarded), nil
	default:
		return answer{result: dedup.Result{Duplicate: true, Value: earlier.result}}, nil
	}
}

func (t *transaction) applyRequest(ctx context.Context, e *entry, fn func(context.Context, *Tx) ([]byte, error)) ([]byte, error) {
	err := t.guard(ctx, e, func() (err error) {
		if t.value, err = fn(ctx, &t.Tx); err != nil {
			return err
		}
		return limits.CheckBytes("the value returned to Do", len(t.value), dedup.MaxValueBytes)
	})
	return t.value, err
}
