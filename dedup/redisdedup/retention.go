package redisdedup

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// scanStep is about how many of the database's keys one step of pruning looks at.
	scanStep = 1000
	// passesPerRetention sets how long an id may outstay its time.
	passesPerRetention = 4
	// retryPruning is the longest wait after a pass has failed.
	retryPruning = time.Minute
)

// Prune deletes the ids that Config.Retention no longer needs, and returns how
// many. It scans the database in small steps, between which Redis serves others.
// Several processes may prune at once.
//
// consumer.Run and Do see to this by themselves.
func (g *Guard) Prune(ctx context.Context) (deleted int, err error) {
	if g.config.Retention == 0 {
		return 0, nil
	}
	if deleted, err = g.prune(ctx); err != nil {
		err = fmt.Errorf("redisdedup: prune store %q: %w", g.config.Name, outage(err))
	}
	return deleted, err
}

// prune scans rather than keep an index of ids by age, which would double the
// memory and the writes of every store, with or without retention.
func (g *Guard) prune(ctx context.Context) (deleted int, err error) {
	if err := g.recordRetention(ctx); err != nil {
		return 0, err
	}
	for records, err := range g.scanRecords(ctx) {
		if err != nil {
			return deleted, err
		}
		n, err := g.pruneAmong(ctx, records)
		if deleted += n; err != nil {
			return deleted, err
		}
	}
	return deleted, nil
}

// scanRecords yields the keys of the store's records, as many at a time as a script takes.
func (g *Guard) scanRecords(ctx context.Context) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		master, err := g.link.master(ctx)
		pattern := g.keys.recordPattern()
		for cursor := uint64(0); err == nil; {
			var records []string
			records, cursor, err = master.Scan(ctx, cursor, pattern, scanStep).Result()
			for some := range slices.Chunk(records, maxCallIDs) {
				if !yield(some, nil) {
					return
				}
			}
			if err == nil && cursor == 0 {
				return
			}
		}
		yield(nil, err)
	}
}

// pruneAmong waits for no sync: whatever loses a deletion loses its horizon with it.
func (g *Guard) pruneAmong(ctx context.Context, records []string) (int, error) {
	c := &call{script: pruneScript, keys: []any{g.keys.horizons}, args: []any{g.config.Retention.Milliseconds(), g.keys.locks}}
	for _, record := range records {
		if scope, _, ok := g.keys.parse(record); ok {
			c.keys, c.args = append(c.keys, record), append(c.args, scope)
		}
	}
	replies, err := g.link.read(ctx, c)
	if err != nil {
		return 0, err
	}
	deleted, _ := replies[0].(int64)
	return int(deleted), nil
}

// pruneSchedule lets one pass run at a time for a Guard, however many ask.
type pruneSchedule struct {
	// due is the time of the next pass in Unix nanoseconds, or never during one.
	due atomic.Int64
	// stale is true while a Retention is recorded although this process has none.
	stale atomic.Bool
}

const never = math.MaxInt64

// begin reports whether the caller is to make a pass now, and call end after it.
func (s *pruneSchedule) begin(now time.Time) bool {
	due := s.due.Load()
	return now.UnixNano() >= due && s.due.CompareAndSwap(due, never)
}

func (s *pruneSchedule) end(next time.Time) { s.due.Store(next.UnixNano()) }

// pass follows a call of begin that returned true.
func (g *Guard) pass(ctx context.Context) {
	start := time.Now()
	_, err := g.Prune(ctx)
	// However short the retention, pruning takes a tenth of Redis's time at most.
	pause := max(g.config.Retention/passesPerRetention, 9*time.Since(start))
	if err != nil {
		pause = min(pause, retryPruning)
		if ctx.Err() == nil && !errors.Is(err, redis.ErrClosed) {
			g.config.Logger.WarnContext(ctx, "old ids could not be deleted", "error", err)
		}
	}
	g.pruning.end(time.Now().Add(pause))
}

// pruneIfDue begins a pass in the background, which closing the client ends.
func (g *Guard) pruneIfDue() {
	if g.config.Retention > 0 && g.pruning.begin(time.Now()) {
		go g.pass(context.Background())
	}
}

// keepPruning returns when ctx ends, or early if ids are kept for ever.
func (g *Guard) keepPruning(ctx context.Context) {
	g.eraseRetention(ctx)
	for g.config.Retention > 0 {
		if g.pruning.begin(time.Now()) {
			g.pass(ctx)
		}
		select {
		case <-time.After(min(g.config.Retention, retryPruning)):
		case <-ctx.Done():
			return
		}
	}
}
