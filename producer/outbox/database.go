package outbox

import (
	"context"
	"database/sql"
	"time"

	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	// statementTimeout ends a relay's statement on a link that has gone silent.
	statementTimeout = 30 * time.Second
	// busyPatience is how long a statement tries to get past SQLite's locks.
	busyPatience = 30 * time.Second
)

// statement runs one on conn.
type statement func(ctx context.Context, conn *sql.Conn) error

// table is one that holds messages.
type table struct {
	name string
	// bySeq names it with the index to use, and deleteBySeq begins a DELETE.
	// Statistics of a queue are always stale, and a DELETE that scanned would
	// wait for every open transaction that has written a row.
	bySeq, deleteBySeq string
}

// dialect is all that differs between databases.
type dialect struct {
	schema     []string
	schemaName string
	// checkServer and checkTables refuse what would break a promise.
	checkServer, checkTables func(context.Context, *database) error

	// queue takes new rows, and shelf those that are held up in great numbers.
	queue, shelf table
	// shelfByKey names the shelf with its index by topic, key and seq.
	shelfByKey string
	// copyOnce ends an INSERT of selected rows, so that it locks them and skips those that are there.
	copyOnce string
	// now is the database's time in Unix milliseconds.
	now string

	// connections is the most that an Outbox uses at once, and deleters the most
	// with which a relay deletes sent rows.
	connections, deleters int
	// locksKeys is true if Enqueue leaves lock rows.
	locksKeys bool
	// reading and writing wrap each statement of their kind.
	reading, writing func(statement) statement
}

// database runs the outbox's own statements. Each commits by itself, so a
// process that stalls holds no lock that others could wait for.
type database struct {
	dialect
	pool  *sql.DB
	turns chan struct{} // one for each connection in use
	// showsUnsynced is true if a row can be read before its commit is on disk.
	showsUnsynced bool
}

// do calls use, and again while SQLite is busy.
func (d *database) do(ctx context.Context, use statement) error {
	pause := retry.New(shortestPause, 16*shortestPause)
	for start := time.Now(); ; {
		err := d.try(ctx, use)
		if !sqlrow.SQLiteBusy(err) || time.Since(start) > busyPatience || pause.Wait(ctx) != nil {
			return err
		}
	}
}

func (d *database) try(ctx context.Context, use statement) error {
	select {
	case d.turns <- struct{}{}:
		defer func() { <-d.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	conn, err := d.pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	return use(ctx, conn)
}

// exec returns the number of rows that query affected.
func (d *database) exec(ctx context.Context, query string) (rows int64, err error) {
	err = d.do(ctx, d.writing(func(ctx context.Context, conn *sql.Conn) error {
		result, err := conn.ExecContext(ctx, query)
		if err == nil {
			rows, err = result.RowsAffected()
		}
		return err
	}))
	return rows, err
}

// collect reads all rows of query, each into a T, before it lets the connection go.
func collect[T any](ctx context.Context, d *database, query string, scan func(*sql.Rows, *T) error) (all []T, err error) {
	err = d.do(ctx, d.reading(func(ctx context.Context, conn *sql.Conn) error {
		all = nil
		return sqlrow.Each(ctx, conn, query, func(rows *sql.Rows) error {
			var blank T
			all = append(all, blank)
			return scan(rows, &all[len(all)-1])
		})
	}))
	if err != nil {
		return nil, err
	}
	return all, nil
}

func scanOne[T any](rows *sql.Rows, into *T) error { return rows.Scan(into) }
