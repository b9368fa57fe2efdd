package sqldedup

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	// MariaDB ends a transaction that would lock a row newer than its snapshot.
	mysqlRecordChanged   = 1020
	mysqlLockWaitTimeout = 1205
	mysqlDeadlock        = 1213
)

// MySQL opens a Store on db, which must come from go-sql-driver/mysql, name a
// database and reach the primary server, of MySQL or MariaDB. The caller keeps db
// and closes it.
func MySQL(ctx context.Context, db *sql.DB, config Config) (*Store, error) {
	config, err := config.complete(db)
	if err != nil {
		return nil, err
	}
	server, err := probeMySQL(ctx, db, config)
	if err != nil {
		return nil, fmt.Errorf("sqldedup: open store %q: %w", config.Name, err)
	}
	// With no scope given, the level holds for the next transaction only.
	level := strings.ReplaceAll(strings.ToUpper(config.Isolation.String()), " ", "-")
	setup := "SET autocommit = 0, @@" + server.isolationVariable + " = '" + level + "'"
	blind := !server.showsTriggers && !config.NoHiddenTriggers

	return open(ctx, db, config, dialect{
		schema: MySQLSchema(),
		// A deadlock ends the transaction. With autocommit off, what a handler
		// writes after ignoring that goes into another, which we roll back.
		enter: func(ctx context.Context, conn *sql.Conn) (session, error) {
			_, err := conn.ExecContext(ctx, setup)
			return mysqlSession{conn}, err
		},
		enterAlone: func(context.Context, *sql.Conn) (session, error) { return untouched{}, nil },
		vet:        func(query string) error { return vetMySQL(query, config.AllowProcedures) },
		contended: func(err error) bool {
			e, ok := errors.AsType[*mysql.MySQLError](err)
			return ok && (e.Number == mysqlDeadlock || e.Number == mysqlLockWaitTimeout || e.Number == mysqlRecordChanged)
		},
		refusedStatement: func(err error) bool { return errors.As(err, new(*mysql.MySQLError)) },
		refusedCommit:    func(error) bool { return false },

		insert: "INSERT",
		// A changed row counts as two, with or without clientFoundRows.
		orTouchClaim: " ON DUPLICATE KEY UPDATE repeats = repeats + 1",
		orLock:       " ON DUPLICATE KEY UPDATE store = store",
		forUpdate:    " FOR UPDATE",
		forShare:     " LOCK IN SHARE MODE",
		// While the table is small the optimizer prefers a scan, which would
		// wait for the claims of every other transaction.
		claims:    "onceward_claims FORCE INDEX (PRIMARY)",
		deleteIDs: mysqlDeleteIDs,

		inspect: func(ctx context.Context, db sqlrow.Querier, table string) (*shape, error) {
			return inspectMySQL(ctx, db, table, blind)
		},
		hidesTriggers: blind,
		add:           func(column string) string { return column + " = COALESCE(" + column + ", 0) + ?" },
		orAdd: func(_, column string) string {
			return " ON DUPLICATE KEY UPDATE " + column + " = COALESCE(" + column + ", 0) + VALUES(" + column + ")"
		},
		statementValues:  2048,
		keptLimit:        server.keptLimit(),
		workers:          server.workers,
		spareConnections: func(ctx context.Context) (int, error) { return server.spareConnections(ctx, db) },

		readsBind:  config.Isolation != sql.LevelReadCommitted,
		snapshot:   config.Isolation == sql.LevelRepeatableRead,
		reuseExec:  !server.interpolates,
		reuseQuery: !server.interpolates,
	})
}

// mysqlDeleteIDs joins, as a DELETE scans for a list that covers much of the table, whatever index is forced.
func mysqlDeleteIDs(table, whereScope string, ids []string) string {
	query := fmt.Appendf(nil, "DELETE %s FROM (SELECT ", table)
	query = append(sqlrow.AppendBytes(query, ids[0]), " AS listed"...)
	for _, id := range ids[1:] {
		query = sqlrow.AppendBytes(append(query, " UNION ALL SELECT "...), id)
	}
	return fmt.Sprintf("%s) AS list STRAIGHT_JOIN %s FORCE INDEX (PRIMARY) ON id = listed%s", query, table, whereScope)
}

type mysqlSession struct{ conn *sql.Conn }

func (mysqlSession) allowCommit() {}

func (s mysqlSession) leave(ctx context.Context, ended bool) error {
	if !ended {
		// Turning autocommit on would commit whatever is still open.
		return driver.ErrBadConn
	}
	_, err := s.conn.ExecContext(ctx, "SET autocommit = 1")
	return err
}
