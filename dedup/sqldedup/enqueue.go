package sqldedup

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	parkedRow = ",(?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,0)"
	// parkedBytes bounds a statement that parks several messages.
	parkedBytes = 1 << 20
	// askedQueues is how many queues one statement looks into, with a column for each.
	askedQueues = 256
)

// park adds entries, whose claims are ours, to the queues of their keys.
func (t *transaction) park(ctx context.Context, entries []*entry) error {
	if len(entries) == 0 {
		return nil
	}
	if _, err := t.moveClaims(ctx, entries, stateApplied, stateParked); err != nil {
		return err
	}
	var (
		now    = time.UnixMilli(time.Now().UnixMilli())
		parked = make([]Parked, len(entries))
		hashes = make([]keyHash, len(entries))
		firsts = make(map[keyHash]*Parked)
		keys   []keyRow
	)
	for i, e := range entries {
		q, retryAt, attempts := queueOf(e.message), now, 0
		if e.cause != nil {
			retryAt, attempts = t.store.nextRetry(now, e.cause, 0), e.message.Attempt()
		}
		parked[i], hashes[i] = e.asParked(e.cause, attempts), q.hash
		if parked[i].ParkedAt = now; firsts[q.hash] == nil {
			firsts[q.hash], keys = &parked[i], append(keys, keyRow{q, retryAt})
		}
	}
	if err := t.lockKeys(ctx, keys); err != nil {
		return err
	}
	for some := range slices.Chunk(keys, askedQueues) {
		if err := t.findBlockers(ctx, some, firsts); err != nil {
			return err
		}
	}
	floor, err := t.insertParked(ctx, parked, hashes)
	if err == nil {
		err = t.readSeqs(ctx, parked, keys, floor)
	}
	if err == nil {
		t.parked = append(t.parked, parked...)
	}
	return err
}

// findBlockers marks the first newcomer of each of keys, which are locked, if its queue is empty.
func (t *transaction) findBlockers(ctx context.Context, keys []keyRow, firsts map[keyHash]*Parked) error {
	columns, into := make([]string, len(keys)), make([]any, len(keys))
	for i, key := range keys {
		columns[i], into[i] = "("+t.store.selectFront("seq", key.hash)+") IS NULL", &firsts[key.hash].Blocker
	}
	return t.direct.tx.QueryRowContext(ctx, "SELECT "+strings.Join(columns, ", ")).Scan(into...)
}

// insertParked writes the rows in order, and returns a seq that none is below. For one row, that is its own.
func (t *transaction) insertParked(ctx context.Context, parked []Parked, hashes []keyHash) (floor int64, err error) {
	var (
		d          = &t.store.dialect
		args       []any
		rows, size int
	)
	flush := func() error {
		result, err := t.direct.ExecContext(ctx,
			"INSERT INTO onceward_parked (store, "+parkedColumns+") VALUES "+strings.Repeat(parkedRow, rows)[1:], args...)
		if err == nil && floor == 0 {
			floor, err = result.LastInsertId() // which is the first row's in MySQL, and the last one's in SQLite
			floor = max(1, floor-int64(rows-1))
		}
		args, rows, size = nil, 0, 0
		return err
	}
	for i := range parked {
		p := &parked[i]
		row := append(t.store.keptArgs(p.key.id, &p.Message), hashes[i][:], []byte(p.Reason), p.Permanent, p.MayBeCopy, p.Attempts, p.ParkedAt.UnixMilli())
		rowSize := 0
		for _, value := range row {
			b, _ := value.([]byte)
			rowSize += valueOverhead + len(b)
		}
		if rows > 0 && (len(args)+len(row) > d.statementValues || size+rowSize > min(parkedBytes, d.keptLimit)) {
			if err := flush(); err != nil {
				return 0, err
			}
		}
		args, rows, size = append(args, row...), rows+1, size+rowSize
	}
	err = flush()
	return floor, err
}

// readSeqs numbers parked. As their keys are locked, they are the last rows of those queues.
func (t *transaction) readSeqs(ctx context.Context, parked []Parked, keys []keyRow, floor int64) error {
	if len(parked) == 1 {
		parked[0].Seq = floor
		return nil
	}
	var list []byte
	for _, key := range keys {
		list = sqlrow.AppendBytes(append(list, ','), key.hash[:])
	}
	query := fmt.Sprintf("SELECT seq FROM onceward_parked WHERE store = %s AND key_hash IN (%s) AND seq >= %d ORDER BY seq DESC LIMIT %d",
		t.store.name, list[1:], floor, len(parked))
	left := len(parked)
	return sqlrow.Each(ctx, t.direct.tx, query, func(rows *sql.Rows) error {
		left--
		return rows.Scan(&parked[left].Seq)
	})
}
