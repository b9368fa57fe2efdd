package sqldedup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/dedup"
)

// RecordedRetention returns the Config.Retention of the service that uses the store,
// whatever s's own is, to the millisecond. It is 0 if ids are kept for ever.
//
// A Store records its Retention when it prunes, as consumer.Run and Do have it do
// from their start. One with none erases the record at the same points. Opening a
// store to look at it, or to release parked messages, thus changes nothing.
func (s *Store) RecordedRetention(ctx context.Context) (time.Duration, error) {
	row, _, err := s.readSweep(ctx)
	if err != nil {
		return 0, fmt.Errorf("sqldedup: read the recorded retention: %w: %w", dedup.ErrUnavailable, err)
	}
	return time.Duration(row.retention) * time.Millisecond, nil
}

// sweepRow is a store's row of onceward_sweeps. Its times are in milliseconds.
type sweepRow struct {
	after            claimKey
	dueAt, retention int64
}

func (s *Store) readSweep(ctx context.Context) (row sweepRow, found bool, err error) {
	err = s.alone(ctx, func(conn *sql.Conn) error {
		return conn.QueryRowContext(ctx, "SELECT scope, id, due_at, retention FROM onceward_sweeps WHERE store = "+s.name).
			Scan(&row.after.scope, &row.after.id, &row.dueAt, &row.retention)
	})
	if errors.Is(err, sql.ErrNoRows) {
		return row, false, nil
	}
	return row, true, err
}

// recordRetention sees to it that the store has its row, with Config.Retention, and returns where the walk is.
func (s *Store) recordRetention(ctx context.Context) (after claimKey, dueAt int64, err error) {
	ours := s.config.Retention.Milliseconds()
	row, found, err := s.readSweep(ctx)
	switch {
	case err != nil:
	case !found:
		_, err = s.execAlone(ctx, fmt.Sprintf("INSERT INTO onceward_sweeps (%s) VALUES (%s,x'',x'',0,%d)%s", sweepColumns, s.name, ours, s.dialect.orLock))
	case row.retention != ours:
		_, err = s.execAlone(ctx, fmt.Sprintf("UPDATE onceward_sweeps SET retention = %d WHERE store = %s", ours, s.name))
	}
	return row.after, row.dueAt, err
}

// noteStaleRetention is part of opening, and spares eraseRetention a round trip.
func (s *Store) noteStaleRetention(ctx context.Context) error {
	if s.config.Retention > 0 {
		return nil
	}
	row, _, err := s.readSweep(ctx)
	s.sweeper.stale.Store(row.retention != 0)
	return err
}

// eraseRetention drops the record of a Retention that s does not have.
func (s *Store) eraseRetention(ctx context.Context) {
	if !s.sweeper.stale.Load() || !s.sweeper.stale.Swap(false) {
		return
	}
	limited, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	if _, _, err := s.recordRetention(limited); err != nil && ctx.Err() != nil {
		s.sweeper.stale.Store(true) // for the next caller
	} else if err != nil {
		s.config.Logger.WarnContext(ctx, "cannot erase the record of a former Config.Retention; the next start will", "error", err)
	}
}
