package outbox

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/wake"
)

const (
	// sweepEvery is how often at most a relay deletes lock rows.
	sweepEvery = time.Second
	// sweepRows is the most that one statement deletes, and so keeps writers waiting for.
	sweepRows = 256
	// quiet picks the lock rows that were used once, or not for two seconds. Busy
	// keys keep theirs: writers that queue for a deleted row deadlock if InnoDB
	// purges it under them.
	quiet = "reused_at < UNIX_TIMESTAMP() - 2"
)

// sweepWhenRung deletes lock rows at the start, for what a crash left, and then
// after the relay has sent something, until none is left. It returns when ctx ends.
func (o *Outbox) sweepWhenRung(ctx context.Context, rung wake.Signal) {
	var warned time.Time
	for {
		clean, err := o.db.sweep(ctx)
		if err != nil && ctx.Err() == nil {
			o.warn(&warned, "outbox relay cannot delete lock rows, and keeps trying", "error", err)
		}
		if !clean {
			rung.Raise()
		}
		select {
		case <-rung:
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(sweepEvery):
		case <-ctx.Done():
			return
		}
	}
}

// sweep deletes the quiet lock rows that no transaction holds: they mean nothing once
// it has ended. It waits for no lock, so it cannot deadlock with a writer.
func (d *database) sweep(ctx context.Context) (clean bool, err error) {
	for after, more := int64(-1), true; more; {
		if after, more, err = d.sweepSome(ctx, after); err != nil {
			return false, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	left, err := collect(ctx, d, "SELECT key_hash FROM onceward_outbox_keys LIMIT 1", scanOne[int64])
	return err == nil && len(left) == 0, err
}

func (d *database) sweepSome(ctx context.Context, after int64) (last int64, more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	query := fmt.Sprintf("SELECT key_hash FROM onceward_outbox_keys WHERE key_hash > %d AND %s ORDER BY key_hash LIMIT %d", after, quiet, sweepRows)
	keys, err := collect(ctx, d, query, scanOne[int64])
	if err != nil || len(keys) == 0 {
		return after, false, err
	}
	// The LIMIT keeps the server from merging the inner SELECT into the DELETE, which would wait.
	_, err = d.exec(ctx, fmt.Sprintf(`DELETE k FROM
		(SELECT key_hash FROM onceward_outbox_keys FORCE INDEX (PRIMARY) WHERE %s AND %s LIMIT %d FOR UPDATE SKIP LOCKED) AS idle
		STRAIGHT_JOIN onceward_outbox_keys AS k FORCE INDEX (PRIMARY) ON k.key_hash = idle.key_hash`, among("key_hash", keys, appendNumber), quiet, sweepRows))
	return keys[len(keys)-1], len(keys) == sweepRows, err
}
