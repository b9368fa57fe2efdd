package sqldedup

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/internal/limits"
	"github.com/onceward/onceward/internal/sqlrow"
)

const conflictColumns = keptColumns + ", fingerprint, omitted, seen_at"

// Conflicts lists the messages that reused an id with other content, oldest
// first, each content once, until they are dismissed. An error is the last thing
// that it yields.
func (s *Store) Conflicts(ctx context.Context) iter.Seq2[dedup.Conflict, error] {
	return keptTable[dedup.Conflict]{"onceward_conflicts", conflictColumns, scanConflict}.all(ctx, s, "dismissed = 0")
}

// Dismiss takes conflict, which came from Conflicts, off that list and erases its
// content. A redelivery does not bring it back. Dismissing it again does nothing.
func (s *Store) Dismiss(ctx context.Context, conflict dedup.Conflict) error {
	m := conflict.Message
	// Requests have no place in a log, so only their content may tell them apart.
	query := fmt.Sprintf("UPDATE onceward_conflicts SET dismissed = 1, message_key = NULL, payload = NULL, headers = NULL%s "+
		"AND partition_id = %d AND log_offset = %d AND seen_at = %d AND COALESCE(message_key, x'') = ? AND COALESCE(payload, x'') = ?",
		s.whereIDs(m.Topic, conflict.ID), m.Partition, m.Offset, conflict.SeenAt.UnixMilli())
	err := s.alone(ctx, func(conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, query, append([]byte{}, m.Key...), append([]byte{}, m.Value...))
		return err
	})
	if err != nil {
		return fmt.Errorf("sqldedup: dismiss a conflict of id %q: %w: %w", conflict.ID, dedup.ErrUnavailable, err)
	}
	return nil
}

// findDismissed returns the seq of some dismissed conflicts that were seen before cutoff, each after a comma.
func (s *Store) findDismissed(ctx context.Context, db sqlrow.Querier, cutoff int64) (list []byte, err error) {
	query := fmt.Sprintf("SELECT seq FROM onceward_conflicts WHERE store = %s AND dismissed = 1 AND seen_at < %d LIMIT %d",
		s.name, cutoff, pruneRows)
	err = sqlrow.Each(ctx, db, query, func(rows *sql.Rows) error {
		var seq int64
		err := rows.Scan(&seq)
		list = sqlrow.AppendInt(list, seq)
		return err
	})
	return list, err
}

func scanConflict(rows *sql.Rows, row *keptRow) (dedup.Conflict, error) {
	var (
		omitted bool
		seenAt  int64
	)
	err := row.scan(rows, new(sql.RawBytes), &omitted, &seenAt)
	return dedup.Conflict{ID: row.id, Message: row.message, Omitted: omitted, SeenAt: time.UnixMilli(seenAt)}, err
}

// keepRequestConflict needs e's claim to be locked, so that no other adds to its conflicts meanwhile.
func (t *transaction) keepRequestConflict(ctx context.Context, e *entry) error {
	if e.message.Time.IsZero() {
		var kept int
		query := fmt.Sprintf("SELECT COUNT(*) FROM (SELECT 1 FROM onceward_conflicts%s LIMIT %d) AS kept",
			t.store.whereIDs(e.key.scope, e.key.id), limits.UndatedConflicts)
		if err := t.direct.tx.QueryRowContext(ctx, query).Scan(&kept); err != nil || kept == limits.UndatedConflicts {
			return err
		}
	}
	return t.keepConflicts(ctx, []*entry{e})
}

func (t *transaction) keepConflicts(ctx context.Context, entries []*entry) error {
	for _, e := range entries {
		m := e.message.Message
		omitted := keptSize(&m) > t.store.dialect.keptLimit
		if omitted {
			m.Key, m.Value, m.Headers = nil, nil, nil
		}
		_, err := t.direct.ExecContext(ctx,
			"INSERT INTO onceward_conflicts (store, "+conflictColumns+") VALUES (?,?,?,?,?,?,?,?,?,?,?,?)"+t.store.dialect.orLock,
			append(t.store.keptArgs(e.key.id, &m), e.fingerprint[:], omitted, time.Now().UnixMilli())...)
		if err != nil {
			return err
		}
	}
	return nil
}
