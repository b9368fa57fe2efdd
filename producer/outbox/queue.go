package outbox

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	// A page of rows is read, sent and deleted together. It has at most pageRows,
	// which MariaDB still looks up one by one, and takes no more after pageBytes.
	pageRows  = 900
	pageBytes = 512 << 10
	// listRows is the most entries that are listed at once.
	listRows = 8 * pageRows
)

// entry is what the index says of a row.
type entry struct {
	seq  int64
	size int
}

// topics returns, in order, topics after the given one that have committed
// rows. more is true if it stopped at limit and may have left some out.
func (d *database) topics(ctx context.Context, after string, limit int) (topics []string, more bool, err error) {
	// DISTINCT may read the whole backlog. This jumps over each topic that fills a step.
	const step = 32
	for len(topics) < limit {
		query := fmt.Sprintf("SELECT topic FROM %s WHERE topic > %s ORDER BY topic LIMIT %d", d.byTopic, sqlrow.AppendBytes(nil, after), step)
		found, err := collect(ctx, d, query, scanOne[string])
		if err != nil {
			return nil, false, err
		}
		full := len(found) == step
		if topics = append(topics, slices.Compact(found)...); !full {
			return topics, false, nil
		}
		after = topics[len(topics)-1]
	}
	return topics, true, nil
}

// list returns the oldest committed rows that meet condition.
//
// A relay lists from the very start each time. One snapshot that has a row of
// some key has all the earlier ones of that key, as they committed first; the
// snapshots behind a cursor would not.
func (d *database) list(ctx context.Context, from, condition string, limit int) ([]entry, error) {
	query := fmt.Sprintf("SELECT seq, size FROM %s WHERE %s ORDER BY seq LIMIT %d", from, condition, limit)
	return collect(ctx, d, query, func(rows *sql.Rows, e *entry) error { return rows.Scan(&e.seq, &e.size) })
}

// sync returns once all that could be read before the call is on disk, since
// the log is synced in order. Otherwise we might send a row that a crash undoes.
func (d *database) sync(ctx context.Context) error {
	if !d.showsUnsynced {
		return nil
	}
	_, err := d.exec(ctx, "UPDATE onceward_outbox_state SET syncs = syncs + 1 WHERE id = 1")
	return err
}

func cutPage(entries []entry) (page, rest []entry) {
	n := 0
	for size := 0; n < len(entries) && n < pageRows && size < pageBytes; n++ {
		size += entries[n].size
	}
	return entries[:n], entries[n:]
}

// read returns the rows of page that are still there, oldest first.
func (d *database) read(ctx context.Context, page []entry) ([]row, error) {
	query := "SELECT seq, key_hash, enqueued_at, topic, message_time, message_key, payload, headers FROM " + d.bySeq +
		" WHERE seq IN " + inList(page, func(e entry) int64 { return e.seq }) + " ORDER BY seq"
	return collect(ctx, d, query, func(rows *sql.Rows, r *row) error {
		var (
			m       = &r.message
			millis  int64
			headers []byte
		)
		if err := rows.Scan(&r.seq, &r.keyHash, &r.enqueuedAt, &m.Topic, &millis, &m.Key, &m.Value, &headers); err != nil {
			return err
		}
		m.Time = time.UnixMilli(millis)
		m.Headers, r.corrupt = sqlrow.DecodeHeaders(headers)
		return nil
	})
}

// remove deletes rows. It names their times too, because a database that fails
// over to a lagging replica, or is restored, gives the same seq to new rows.
func (d *database) remove(ctx context.Context, rows []row) error {
	times := slices.CompactFunc(slices.Clone(rows), func(a, b row) bool { return a.enqueuedAt == b.enqueuedAt })
	_, err := d.exec(ctx, d.deleteBySeq+" WHERE seq IN "+inList(rows, func(r row) int64 { return r.seq })+
		" AND enqueued_at IN "+inList(times, func(r row) int64 { return r.enqueuedAt }))
	return err
}
