package sqldedup

import (
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	sqliteConstraint = 19

	// sqliteBusyMillis is how long we wait for another connection's lock, if
	// the DSN says nothing. Without a wait, any reader would fail our COMMIT.
	sqliteBusyMillis = 5000
)

// SQLite opens a Store on db, which must come from modernc.org/sqlite. A plain DSN
// will do, and other processes may use the file. The caller keeps db and closes it.
//
// The store takes over the commit hook of each connection that it uses, and
// leaves none behind.
func SQLite(ctx context.Context, db *sql.DB, config Config) (*Store, error) {
	config, err := config.complete(db)
	if err != nil {
		return nil, err
	}
	var needsExtra bool
	// Transactions begin without a lock, and SQLite will not wait to turn a read
	// lock into a write lock. So every transaction of the store opens with a write.
	return open(ctx, db, config, dialect{
		schema: SQLiteSchema(),
		sqlite: true,
		probe: func(ctx context.Context, conn *sql.Conn) (err error) {
			needsExtra, err = probeSQLite(ctx, conn, config)
			return err
		},
		enter: func(ctx context.Context, conn *sql.Conn) (session, error) { return enterSQLite(ctx, conn, needsExtra) },
		// Without a busy timeout, a connection that cannot get the lock to refresh
		// its schema reports a new table as missing, not the database as busy.
		enterAlone: func(ctx context.Context, conn *sql.Conn) (session, error) {
			s, err := enterSQLite(ctx, conn, false)
			if err == nil {
				s.allowCommit()
			}
			return s, err
		},
		vet:       func(string) error { return nil },
		contended: sqlrow.SQLiteBusy,
		// The veto of our commit hook counts as a constraint.
		refusedStatement: func(err error) bool {
			code := sqlrow.SQLiteCode(err)
			return code != 0 && code != sqliteConstraint
		},
		// Deferred foreign keys are checked at COMMIT.
		refusedCommit: func(err error) bool { return sqlrow.SQLiteCode(err) == sqliteConstraint },

		// We roll back after any error, so SQLite need not journal each page
		// once more in order to undo this statement alone.
		insert:       "INSERT OR FAIL",
		orTouchClaim: " ON CONFLICT DO NOTHING",
		orLock:       " ON CONFLICT DO NOTHING",
		claims:       "onceward_claims",
		deleteIDs: func(table, whereScope string, ids []string) string {
			return fmt.Sprintf("DELETE FROM %s%s AND id IN (%s)", table, whereScope, bytesList(ids))
		},

		inspect: inspectSQLite,
		add:     func(column string) string { return sqliteAdd(column, "?1") },
		orAdd: func(key, column string) string {
			return " ON CONFLICT (" + key + ") DO UPDATE SET " + sqliteAdd(column, "excluded."+column)
		},
		// There is no round trip to save, and a short statement is parsed once and run often.
		statementValues: 128,
		keptLimit:       MaxKeptBytes,
		workers:         usualWorkers,

		singleWriter: true,
		// A prepared query has one cursor, which a handler's nested loop would disturb.
		reuseExec: true,
	})
}

type sqliteSession struct {
	conn *sql.Conn
	// undo restores the settings that we changed.
	undo       string
	committing atomic.Bool
}

// enterSQLite vetoes every commit but ours. Some errors (a full disk, an
// interrupt, OR ROLLBACK) end the transaction, after which each statement of a
// handler that ignored the error would commit by itself.
func enterSQLite(ctx context.Context, conn *sql.Conn, syncExtra bool) (session, error) {
	s := &sqliteSession{conn: conn}
	// Ending ctx must not interrupt these: a connection that
	// fails here is closed, and a database in memory would go with it.
	ctx = context.WithoutCancel(ctx)
	var timeout int
	if err := conn.QueryRowContext(ctx, "PRAGMA busy_timeout").Scan(&timeout); err != nil {
		return nil, err
	}
	var setup string
	if timeout == 0 {
		setup, s.undo = fmt.Sprintf("PRAGMA busy_timeout = %d;", sqliteBusyMillis), "PRAGMA busy_timeout = 0;"
	}
	if syncExtra {
		setup += fmt.Sprintf("PRAGMA synchronous = %d;", sqliteExtra)
		s.undo = fmt.Sprintf("PRAGMA synchronous = %d;", sqliteFull) + s.undo
	}
	if setup != "" {
		if _, err := conn.ExecContext(ctx, setup); err != nil {
			return nil, err
		}
	}
	return s, setCommitHook(conn, func() int32 {
		if s.committing.Load() {
			return 0
		}
		return 1
	})
}

func (s *sqliteSession) allowCommit() { s.committing.Store(true) }

// leave keeps the connection even if ROLLBACK failed, which in SQLite means
// that the transaction had ended already.
func (s *sqliteSession) leave(ctx context.Context, _ bool) error {
	if err := setCommitHook(s.conn, nil); err != nil || s.undo == "" {
		return err
	}
	_, err := s.conn.ExecContext(ctx, s.undo)
	return err
}

// setCommitHook has SQLite roll back instead of committing whenever hook returns
// other than 0. The driver's method takes a type of its own package, which only
// reflection can name without linking SQLite into every user of this one.
func setCommitHook(conn *sql.Conn, hook func() int32) error {
	return conn.Raw(func(raw any) error {
		register := reflect.ValueOf(raw).MethodByName("RegisterCommitHook")
		if !register.IsValid() || register.Type().NumIn() != 1 ||
			!reflect.TypeOf(hook).AssignableTo(register.Type().In(0)) {
			return fmt.Errorf("connections of type %T have no commit hook: "+
				"open the database with modernc.org/sqlite, unwrapped", raw)
		}
		register.Call([]reflect.Value{reflect.ValueOf(hook)})
		return nil
	})
}
