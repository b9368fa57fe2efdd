package sqldedup

import (
	"context"
	"database/sql"
	"iter"
	"time"

	"github.com/onceward/onceward/dedup"
)

const conflictColumns = keptColumns + ", fingerprint, omitted, seen_at"

// Conflicts lists the messages that reused an id with other content, oldest
// first, each content once. An error is the last thing that it yields.
func (s *Store) Conflicts(ctx context.Context) iter.Seq2[dedup.Conflict, error] {
	return keptTable[dedup.Conflict]{"onceward_conflicts", conflictColumns, scanConflict}.all(ctx, s)
}

func scanConflict(rows *sql.Rows, row *keptRow) (dedup.Conflict, error) {
	var (
		omitted bool
		seenAt  int64
	)
	err := row.scan(rows, new(sql.RawBytes), &omitted, &seenAt)
	return dedup.Conflict{ID: row.id, Message: row.message, Omitted: omitted, SeenAt: time.UnixMilli(seenAt)}, err
}

func (t *transaction) keepConflicts(ctx context.Context, entries []*entry) error {
	for _, e := range entries {
		m := e.message.Message
		omitted := keptSize(&m) > MaxKeptSize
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

// logAbout warns of something that happened to e.
func (s *Store) logAbout(ctx context.Context, e *entry, what string, cause error) {
	s.config.Logger.WarnContext(ctx, what, "topic", e.key.scope, "partition", e.message.Partition,
		"offset", e.message.Offset, "id", shownID(e.key.id), "error", cause)
}
