package sqldedup

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	sweepColumns = "store, scope, id, due_at, retention"

	// sweepsPerRetention is how often the claims are walked in one Config.Retention.
	sweepsPerRetention = 8
	// sweepRest is how many times as long as a step took a process rests after it.
	sweepRest = 2
	// sweepTimeout ends a step, as a caller of Do may be waiting for it.
	sweepTimeout = 5 * time.Second
	// sweepSetback is how long we rest after a step that failed.
	sweepSetback = 5 * time.Second
)

// sweeper paces this process's share of retention. Where the walk has got to is in
// onceward_sweeps, so that processes share the work and a restart loses none.
type sweeper struct {
	busy sync.Mutex
	next time.Time
	// stale is true while a Retention is recorded although this process has none.
	stale atomic.Bool
}

// sweepForever returns when ctx ends, or early if ids are kept for ever.
func (s *Store) sweepForever(ctx context.Context) {
	s.eraseRetention(ctx)
	for s.config.Retention > 0 {
		select {
		case <-time.After(s.sweepIfDue(ctx)):
		case <-ctx.Done():
			return
		}
	}
}

// sweepIfDue takes at most one step, and returns how long it is until the next.
func (s *Store) sweepIfDue(ctx context.Context) time.Duration {
	if s.config.Retention == 0 || !s.sweeper.busy.TryLock() {
		return s.config.RetryInterval
	}
	defer s.sweeper.busy.Unlock()
	if start := time.Now(); !start.Before(s.sweeper.next) {
		limited, cancel := context.WithTimeout(ctx, sweepTimeout)
		defer cancel()
		wait, err := s.sweep(limited)
		if err != nil && ctx.Err() == nil {
			s.config.Logger.WarnContext(ctx, "cannot prune old ids", "error", err)
			wait = sweepSetback
		}
		s.sweeper.next = time.Now().Add(max(wait, sweepRest*time.Since(start)))
	}
	return time.Until(s.sweeper.next)
}

// sweep takes the next step of the shared walk, or returns how long it is until a walk is due.
func (s *Store) sweep(ctx context.Context) (wait time.Duration, err error) {
	after, dueAt, err := s.recordRetention(ctx)
	if err != nil {
		return 0, err
	}
	// A longer wait was set under a longer Retention, or by a wrong clock.
	period := s.config.Retention/sweepsPerRetention + time.Millisecond
	if wait = time.Until(time.UnixMilli(dueAt)); wait > 0 && wait <= period {
		return wait, nil
	}

	st, err := s.planStep(ctx, after)
	if err != nil {
		return 0, err
	}
	nextDue := int64(0)
	if st.isLast() {
		nextDue = time.Now().Add(period).UnixMilli()
	}
	return 0, s.transact(ctx, func(t *transaction) error {
		ours, err := t.exec(ctx, fmt.Sprintf(
			"UPDATE onceward_sweeps SET scope = %s, id = %s, due_at = %d WHERE store = %s AND scope = %s AND id = %s AND due_at = %d",
			sqlrow.AppendBytes(nil, st.next.scope), sqlrow.AppendBytes(nil, st.next.id), nextDue,
			s.name, sqlrow.AppendBytes(nil, after.scope), sqlrow.AppendBytes(nil, after.id), dueAt))
		if err == nil && ours > 0 {
			_, err = t.takeStep(ctx, st)
		}
		return err
	})
}
