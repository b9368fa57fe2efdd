package sqldedup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	// maxTries is the most transactions that one call of transact begins.
	maxTries = 16
	// maxLosses is how often a transaction may end under a handler, for no
	// reason that we know, before the handler is blamed.
	maxLosses = 3
	// settleTries is how often we ask what became of an unanswered COMMIT.
	settleTries = 10

	firstPause   = 2 * time.Millisecond
	longestPause = 100 * time.Millisecond
)

var (
	errTxLost = errors.New("the transaction ended while the handler ran: " +
		"it ignored an error, left Rows open, or lost its connection")
	errEarlySnapshot = errors.New("the store fixed the snapshot ahead of the handler")
	errCommitLost    = errors.New("COMMIT did not reach the database")
)

// fault is a failure for which the handler is to blame. Any other error from a
// transaction is an outage, and says nothing about the messages.
type fault struct {
	cause error
	// lost is true if the transaction was gone when the handler returned, in
	// which case cause may be a mere consequence.
	lost bool
	// retryInOrder is true if cause may be due to the merging of buffered writes.
	retryInOrder bool
}

func (f *fault) Error() string { return f.cause.Error() }
func (f *fault) Unwrap() error { return f.cause }

// terms is what one try at a transaction takes over from the earlier ones.
type terms struct {
	// since is when the first began.
	since time.Time
	// collided is true if the last failed through no doing of the store's.
	collided bool
	// inOrder forbids a buffered write to overtake those to other tables.
	inOrder bool
}

// outage is what callers get when the store could not do its part.
func outage(err error) error {
	return consumer.RetryAfter(0, fmt.Errorf("sqldedup: %w: %w", dedup.ErrUnavailable, err))
}

// transact commits what work does, running it again in a new transaction after
// a deadlock or the like. On SQLite, work's first statement must be a write.
func (s *Store) transact(ctx context.Context, work func(*transaction) error) error {
	backoff := retry.New(firstPause, longestPause)
	losses, next := 0, terms{since: time.Now()}
	for try := 1; ; try++ {
		err := s.try(ctx, next, work)
		f, blamed := errors.AsType[*fault](err)
		next.collided = true
		switch {
		case err == nil:
			return nil
		case s.dialect.contended(err):
			// The handler may have called it permanent, so only its text is kept.
			err = errors.New("other transactions keep getting in the way: " + err.Error())
		case errors.Is(err, errCommitLost), errors.Is(err, errHorizonRose):
		case errors.Is(err, errEarlySnapshot):
			next.collided = false
		case blamed && f.retryInOrder:
			next.collided, next.inOrder = false, true
		case blamed && f.lost:
			if losses++; losses == maxLosses {
				return err
			}
		default:
			return err
		}
		if try == maxTries || backoff.Wait(ctx) != nil {
			return err
		}
	}
}

func (s *Store) try(ctx context.Context, terms terms, work func(*transaction) error) error {
	t, err := s.begin(ctx)
	if err != nil {
		return err
	}
	defer t.rollback(ctx)
	t.terms = terms
	if err := work(t); err != nil {
		return err
	}
	if err := s.commit(ctx, t); err != nil {
		return err
	}
	s.count(t.stats)
	for _, hook := range t.hooks {
		s.afterCommit(ctx, hook)
	}
	for _, p := range t.parked {
		s.announce(ctx, p)
	}
	return nil
}

// afterCommit calls a user's function whose panic must not pass for a failed commit.
func (s *Store) afterCommit(ctx context.Context, hook func()) {
	err := recovering("a function that runs after the commit", func() error {
		hook()
		return nil
	})
	if err != nil {
		s.config.Logger.ErrorContext(ctx, "the transaction has committed all the same", "error", err)
	}
}

// commit returns nil only if t is known to have committed.
func (s *Store) commit(ctx context.Context, t *transaction) error {
	switch err := t.commit(ctx); {
	case err == nil, s.dialect.contended(err):
		return err
	case errors.Is(err, errRolledBack):
		return ctx.Err()
	case s.dialect.refusedCommit(err):
		return &fault{cause: err}
	case t.witness == nil:
		// It applied and parked nothing, so doing it twice is harmless.
		return fmt.Errorf("%w: %w", errCommitLost, err)
	default:
		return s.settle(ctx, *t.witness, t.token, err)
	}
}

// settle learns the outcome of a COMMIT that failed with commitErr, by claiming
// witness again. That waits for the first transaction if it is still open.
func (s *Store) settle(ctx context.Context, witness claimKey, token int64, commitErr error) error {
	backoff := retry.New(firstPause, longestPause)
	for try := 1; ctx.Err() == nil; try++ {
		holder, err := s.holderOf(ctx, witness)
		switch {
		case err == nil && holder == token:
			return nil
		case err == nil:
			return fmt.Errorf("%w: %w", errCommitLost, commitErr)
		}
		if try == settleTries || backoff.Wait(ctx) != nil {
			break
		}
	}
	return fmt.Errorf("%w: %w", dedup.ErrOutcomeUnknown, commitErr)
}

// holderOf returns the token under which key was last committed, or an unused one.
func (s *Store) holderOf(ctx context.Context, key claimKey) (int64, error) {
	t, err := s.begin(ctx)
	if err != nil {
		return 0, err
	}
	defer t.rollback(ctx)
	earlier, err := t.claim(ctx, []*entry{{key: key, message: new(consumer.Message)}})
	if c, found := earlier[key]; found {
		return c.token, err
	}
	return t.token, err
}

// guard calls handle, which runs a user's function, sends what that has buffered,
// and makes sure that the transaction is still the one that claimed witness.
// A rollback takes that claim with it, whether or not anyone saw the error.
func (t *transaction) guard(ctx context.Context, witness *entry, handle func() error) error {
	t.witness = &witness.key
	cause := t.finish(ctx, handle())
	if t.earlySnapshot {
		return errEarlySnapshot
	}
	err := t.findClaim(ctx, witness, cause == nil)
	switch {
	case cause != nil:
		return &fault{cause: cause, lost: err != nil, retryInOrder: t.broken != nil && t.reordered}
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return &fault{cause: ctx.Err()}
	case errors.Is(err, sql.ErrNoRows):
		return &fault{cause: errTxLost, lost: true}
	case t.store.dialect.refusedStatement(err):
		return err
	default:
		return &fault{cause: fmt.Errorf("%w (%w)", errTxLost, err), lost: true}
	}
}

// findClaim returns sql.ErrNoRows unless e's claim is this transaction's. If keep is
// true, the same statement stores the value that was returned to Do.
func (t *transaction) findClaim(ctx context.Context, e *entry, keep bool) error {
	claims, where := t.store.dialect.claims, fmt.Sprintf("%s AND token = %d", t.store.whereIDs(e.key.scope, e.key.id), t.token)
	if !keep || t.value == nil {
		return t.direct.tx.QueryRowContext(ctx, "SELECT 1 FROM "+claims+where).Scan(new(int))
	}
	changed, err := t.exec(ctx, fmt.Sprintf("UPDATE %s SET result = %s%s", claims, sqlrow.AppendBytes(nil, t.value), where))
	if err == nil && changed == 0 {
		return sql.ErrNoRows
	}
	return err
}
