package outbox

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"

	"github.com/onceward/onceward/internal/sqlrow"
)

// selection is the first rows of a table that meet a condition.
type selection struct {
	from, where, by string
	limit           int
}

// sendable selects the oldest committed rows of the queue that meet condition,
// but for those whose key has earlier ones on the shelf.
//
// A relay reads from the very start each time. One snapshot that has a row of
// some key has all the earlier ones of that key, as they committed first; the
// snapshots behind a cursor would not.
func (d *database) sendable(condition string, limit int) selection {
	// The first subquery runs once, and spares each row the second.
	return selection{from: d.queue.bySeq, by: "seq", limit: limit, where: condition +
		" AND ((SELECT 1 FROM " + d.shelf.name + " LIMIT 1) IS NULL OR (SELECT 1 FROM " + d.shelfByKey +
		" WHERE topic = onceward_outbox.topic AND key_hash = onceward_outbox.key_hash LIMIT 1) IS NULL)"}
}

// each gives take the selected rows, all from one snapshot, until it returns
// sqlrow.ErrEnough. Their bytes are valid only during the call.
func (d *database) each(ctx context.Context, s selection, take func(topic []byte, r row) error) error {
	query := fmt.Sprintf("SELECT seq, key_hash, enqueued_at, size, topic, message FROM %s WHERE %s ORDER BY %s LIMIT %d", s.from, s.where, s.by, s.limit)
	var (
		r             row
		topic, packed sql.RawBytes
	)
	columns := []any{&r.seq, &r.keyHash, &r.enqueuedAt, &r.size, &topic, &packed}
	return d.do(ctx, d.reading(func(ctx context.Context, conn *sql.Conn) error {
		return sqlrow.Each(ctx, conn, query, func(rows *sql.Rows) error {
			if err := rows.Scan(columns...); err != nil {
				return err
			}
			r.packed = packed
			return take(topic, r)
		})
	}))
}

// load reads the large messages of rows, from whichever table has them now. One
// whose row has gone stays nil.
func (d *database) load(ctx context.Context, rows []row, into *room) error {
	wanted := map[stamp]*row{}
	var seqs []int64
	for i := range rows {
		if r := &rows[i]; r.packed == nil {
			wanted[r.stamp], seqs = r, append(seqs, r.seq)
		}
	}
	if len(seqs) == 0 {
		return nil
	}
	const head = "SELECT large_message, seq, enqueued_at FROM "
	where := " WHERE " + among("seq", seqs, appendNumber)
	query := head + d.queue.bySeq + where + " UNION ALL " + head + d.shelf.bySeq + where
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	return d.do(ctx, d.reading(func(ctx context.Context, conn *sql.Conn) error {
		return sqlrow.Each(ctx, conn, query, func(rows *sql.Rows) error {
			var (
				s      stamp
				packed sql.RawBytes
			)
			err := rows.Scan(&packed, &s.seq, &s.enqueuedAt)
			if r := wanted[s]; err == nil && r != nil {
				r.packed = into.keep(packed)
			}
			return err
		})
	}))
}

// listed is a row of any topic.
type listed struct {
	topic string
	row
}

// list returns the selected rows.
func (d *database) list(ctx context.Context, s selection) (all []listed, err error) {
	err = d.each(ctx, s, func(topic []byte, r row) error {
		r.packed = bytes.Clone(r.packed)
		all = append(all, listed{string(topic), r})
		return nil
	})
	return all, err
}

// cut takes rows from the start of all, and no more after limit bytes.
func cut(all []listed, limit int) (rows []row) {
	for size := 0; len(rows) < len(all) && size < limit; size += rows[len(rows)-1].size {
		rows = append(rows, all[len(rows)].row)
	}
	return rows
}

// survey reports which of the tables have committed rows.
func (d *database) survey(ctx context.Context) (queued, shelved bool, err error) {
	query := "SELECT EXISTS (SELECT 1 FROM " + d.queue.name + "), EXISTS (SELECT 1 FROM " + d.shelf.name + ")"
	found, err := collect(ctx, d, query, func(rows *sql.Rows, has *[2]bool) error { return rows.Scan(&has[0], &has[1]) })
	if err != nil {
		return false, false, err
	}
	return found[0][0], found[0][1], nil
}

// sync returns once all that could be read before the call is on disk, since
// the log is synced in order. Otherwise we might send a row that a crash undoes.
func (d *database) sync(ctx context.Context) error {
	_, err := d.exec(ctx, "UPDATE onceward_outbox_state SET syncs = syncs + 1 WHERE id = 1")
	return err
}
