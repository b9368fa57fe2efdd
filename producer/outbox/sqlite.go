package outbox

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/sqlrow"
)

// lockPoll is how often we try for SQLite's write lock.
const lockPoll = 200 * time.Microsecond

func sqliteDialect() dialect {
	return dialect{
		schema:      SQLiteSchema(),
		schemaName:  "outbox.SQLiteSchema",
		checkServer: checkSQLite,
		checkTables: checkSQLiteTables,
		queue:       sqliteTable("onceward_outbox"),
		shelf:       sqliteTable("onceward_outbox_shelf"),
		shelfByKey:  "onceward_outbox_shelf INDEXED BY onceward_outbox_by_key",
		copyOnce:    " ON CONFLICT DO NOTHING",
		now:         "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
		// One can read while the other waits to write.
		connections: 2,
		deleters:    1,
		reading:     uninterrupted,
		writing:     underWriteLock,
	}
}

func sqliteTable(name string) table {
	bySeq := name + " NOT INDEXED" // which still allows the primary key
	return table{name: name, bySeq: bySeq, deleteBySeq: "DELETE FROM " + bySeq}
}

// uninterrupted keeps the connection from being closed for a cancelled
// statement, which a database in memory would not survive.
func uninterrupted(s statement) statement {
	return func(ctx context.Context, conn *sql.Conn) error { return s(context.WithoutCancel(ctx), conn) }
}

// underWriteLock runs s in a transaction of its own.
func underWriteLock(s statement) statement {
	return func(ctx context.Context, conn *sql.Conn) error {
		lasting := context.WithoutCancel(ctx)
		if err := takeWriteLock(ctx, conn); err != nil {
			return err
		}
		err := s(lasting, conn)
		if err == nil {
			_, err = conn.ExecContext(lasting, "COMMIT")
		}
		if err != nil {
			_, _ = conn.ExecContext(lasting, "ROLLBACK") // fails only if the error has ended the transaction
		}
		return err
	}
}

// takeWriteLock does its own waiting. SQLite's soon slows to ten tries a second,
// which almost never meet the gaps between a busy writer's transactions.
func takeWriteLock(ctx context.Context, conn *sql.Conn) (err error) {
	lasting := context.WithoutCancel(ctx)
	var timeout int
	if err := conn.QueryRowContext(lasting, "PRAGMA busy_timeout").Scan(&timeout); err != nil {
		return err
	}
	defer func() {
		if _, restoreErr := conn.ExecContext(lasting, fmt.Sprint("PRAGMA busy_timeout = ", timeout)); restoreErr != nil {
			err = errors.Join(restoreErr, conn.Raw(func(any) error { return driver.ErrBadConn }))
		}
	}()
	if _, err := conn.ExecContext(lasting, "PRAGMA busy_timeout = 0"); err != nil {
		return err
	}
	for start := time.Now(); ; time.Sleep(lockPoll) {
		_, err := conn.ExecContext(lasting, "BEGIN IMMEDIATE")
		if !sqlrow.SQLiteBusy(err) || ctx.Err() != nil || time.Since(start) > busyPatience {
			return err
		}
	}
}

// checkSQLite also brings the connection's idea of the schema up to date. One
// that is too busy for that reports a new table as missing.
func checkSQLite(ctx context.Context, d *database) error {
	if _, err := collect(ctx, d, "SELECT count(*) FROM sqlite_schema", scanOne[int]); err != nil {
		return fmt.Errorf("read SQLite's schema: %w", err)
	}
	return nil
}

// checkSQLiteTables wants AUTOINCREMENT, or new rows would take the numbers of those on the shelf.
func checkSQLiteTables(ctx context.Context, d *database) error {
	for _, want := range []struct{ table, suffix string }{{d.queue.name, " AUTOINCREMENT"}, {d.shelf.name, ""}} {
		keys, err := collect(ctx, d, fmt.Sprintf(`SELECT c.name || ' ' || upper(c.type) FROM sqlite_schema AS t, pragma_table_info(t.name) AS c
			WHERE lower(t.name) = '%s' AND t.sql LIKE '%%%s%%' AND c.pk`, want.table, strings.TrimSpace(want.suffix)), scanOne[string])
		if err != nil {
			return fmt.Errorf("read the columns of %s: %w", want.table, err)
		}
		if len(keys) != 1 || keys[0] != "seq INTEGER" {
			return fmt.Errorf("%w: %s.seq must be INTEGER PRIMARY KEY%s", ErrSchema, want.table, want.suffix)
		}
	}
	return nil
}
