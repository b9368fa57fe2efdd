package sqldedup

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/internal/limits"
	"github.com/onceward/onceward/internal/sqlrow"
)

// The parked messages of a key form a queue in onceward_parked, ordered by seq.
// The key has a row in onceward_parked_keys for exactly as long as that queue is
// not empty. Whoever adds to the queue or takes from it locks that row, as the
// last lock of the transaction, so that it is never held while a handler runs.
//
// Applying a fresh message needs no such lock. Each earlier message of its key
// either was committed before the run was handed over, or is in the run, where
// its claim makes us wait for whoever is parking it. So we always learn of a
// queue that the message belongs behind. The only race left is joining a queue
// that has just emptied, which starts a new one that is due at once.
const (
	parkedColumns    = keptColumns + ", key_hash, reason, permanent, may_be_copy, attempts, parked_at, revision"
	parkedKeyColumns = "store, key_hash, scope, retry_at, failures"

	// maxReasonBytes is how many bytes of an error's text are kept.
	maxReasonBytes = 4096
	// Up to fewParkedKeys, reading them all costs less than asking for those of a run.
	fewParkedKeys = 64
)

// parkedKeys returns a set that holds at least those keys of entries that have parked messages.
func (s *Store) parkedKeys(ctx context.Context, db sqlrow.Querier, entries []*entry) (map[keyHash]bool, error) {
	keys := make(map[keyHash]bool)
	add := func(rows *sql.Rows) error {
		var key keyHash
		err := rows.Scan(&key)
		keys[key] = true
		return err
	}
	query := "SELECT key_hash FROM onceward_parked_keys WHERE store = " + s.name
	err := sqlrow.Each(ctx, db, fmt.Sprintf("%s LIMIT %d", query, fewParkedKeys), add)
	if err != nil || len(keys) < fewParkedKeys {
		return keys, err
	}
	for some := range slices.Chunk(entries, claimRows) {
		var list []byte
		for _, e := range some {
			key := hashKey(e.message)
			list = sqlrow.AppendBytes(append(list, ','), key[:])
		}
		if err := sqlrow.Each(ctx, db, fmt.Sprintf("%s AND key_hash IN (%s)", query, list[1:]), add); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// Scan implements sql.Scanner.
func (k *keyHash) Scan(column any) error {
	b, _ := column.([]byte)
	if len(b) != len(k) {
		return errors.New("the key_hash column is corrupt")
	}
	copy(k[:], b)
	return nil
}

// whereKey picks the rows of key, in either table.
func (s *Store) whereKey(key keyHash) string {
	return fmt.Sprintf(" WHERE store = %s AND key_hash = %s", s.name, sqlrow.AppendBytes(nil, key[:]))
}

// keyRow is a new row of onceward_parked_keys. With the zero time it is never due.
type keyRow struct {
	queue
	retryAt time.Time
}

// lockKey locks q's row. If there is none it makes one that is never due.
func (t *transaction) lockKey(ctx context.Context, q queue) error {
	return t.lockKeys(ctx, []keyRow{{queue: q}})
}

// lockKeys locks the rows of keys, and makes those that are missing.
func (t *transaction) lockKeys(ctx context.Context, keys []keyRow) error {
	// One order of locking keeps two runs from deadlocking.
	slices.SortFunc(keys, func(a, b keyRow) int { return bytes.Compare(a.hash[:], b.hash[:]) })
	var rows []byte
	for _, key := range keys {
		rows = sqlrow.AppendBytes(fmt.Appendf(rows, ",(%s,", t.store.name), key.hash[:])
		rows = sqlrow.AppendBytes(append(rows, ','), key.topic)
		if key.retryAt.IsZero() {
			rows = append(rows, ",NULL"...)
		} else {
			rows = sqlrow.AppendInt(rows, key.retryAt.UnixMilli())
		}
		rows = append(rows, ",0)"...)
	}
	_, err := t.exec(ctx, fmt.Sprintf("INSERT INTO onceward_parked_keys (%s) VALUES %s%s", parkedKeyColumns, rows[1:], t.store.dialect.orLock))
	return err
}

// checkParkable returns an error that wraps consumer.ErrCannotPark if m is too large.
func (s *Store) checkParkable(m *consumer.Message) error {
	if err := limits.CheckBytes("message", keptSize(&m.Message), s.dialect.keptLimit); err != nil {
		return consumer.Permanent(fmt.Errorf("sqldedup: %w: %w", consumer.ErrCannotPark, err))
	}
	return nil
}

func reasonFor(cause error) []byte {
	if cause == nil {
		return []byte{}
	}
	text := cmp.Or(cause.Error(), "an error with no text")
	if len(text) > maxReasonBytes {
		text = strings.ToValidUTF8(text[:maxReasonBytes], "")
	}
	return []byte(text)
}
