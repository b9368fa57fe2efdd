package sqldedup

import (
	"context"
	"database/sql"

	"github.com/onceward/onceward/internal/sqlrow"
)

// dialect is all that differs between databases.
type dialect struct {
	schema []string
	// sqlite tells a test which kind of database it has.
	sqlite bool
	// probe, if not nil, checks the settings before anything else is done.
	probe func(ctx context.Context, conn *sql.Conn) error

	// enter readies conn for one transaction, such that nothing written after
	// the database has silently rolled back can commit by itself.
	// enterAlone readies it for one statement outside any transaction.
	enter, enterAlone enterFunc
	// vet returns an error for a handler's statement that could commit.
	vet func(query string) error
	// contended reports whether err came from meeting another transaction, so
	// that running ours again may well succeed.
	contended func(err error) bool
	// refusedStatement reports whether err is the database's own answer to a
	// statement, as on a full disk, and so no sign of what a handler did before.
	refusedStatement func(err error) bool
	// refusedCommit reports whether err, from COMMIT, blames the handler's writes.
	refusedCommit func(err error) bool

	// insert begins and orTouchClaim ends the statement that makes claims. It must
	// lock those that exist, and then affect another number of rows than it has.
	insert, orTouchClaim string
	// orLock ends an INSERT that locks the row, unchanged, if it exists.
	orLock string
	// forUpdate ends a SELECT that locks its rows and sees their latest state.
	// forShare does the same, but lets others read them in that way too.
	forUpdate, forShare string
	// claims names that table where rows are picked by primary key.
	claims string
	// deleteIDs returns a DELETE of those rows of a scope that have ids, which waits
	// for no other row. It ends in a WHERE clause.
	deleteIDs func(table, whereScope string, ids []string) string

	// inspect describes a table.
	inspect func(ctx context.Context, db sqlrow.Querier, table string) (*shape, error)
	// hidesTriggers is true if inspect must assume that every table has some.
	hidesTriggers bool
	// add is the assignment that adds the first argument of an UPDATE to column.
	// orAdd ends an INSERT that adds to column if key exists. Names come quoted.
	add   func(column string) string
	orAdd func(key, column string) string
	// statementValues is the most arguments in a statement of buffered rows.
	statementValues int
	// keptLimit is MaxKeptBytes, or less if the server takes no more.
	keptLimit int
	// workers is the most calls that a handler asks for at once.
	workers int
	// spareConnections, if not nil, tells how many more the server can give and
	// still have some left for others. It is negative if those are being used up.
	spareConnections func(ctx context.Context) (int, error)

	// singleWriter is true if one transaction at a time can write.
	singleWriter bool
	// readsBind is true if a plain read fixes a snapshot or takes locks, so that
	// the store must make none ahead of the handler.
	readsBind bool
	// snapshot is true if the first plain read fixes what later ones see.
	snapshot bool
	// reuseExec and reuseQuery are true if preparing a statement once for a
	// transaction is both safe and a saving.
	reuseExec, reuseQuery bool
}

// enterFunc readies conn for the store. If it fails, conn is closed for good.
type enterFunc func(ctx context.Context, conn *sql.Conn) (session, error)

// session is a connection's state between an enterFunc and its return to the pool.
type session interface {
	// allowCommit is called just before COMMIT.
	allowCommit()
	// leave restores the connection. ended is false if COMMIT or ROLLBACK
	// failed. After an error the connection is closed for good.
	leave(ctx context.Context, ended bool) error
}

// untouched is the session of a connection that needed no readying.
type untouched struct{}

func (untouched) allowCommit()                      {}
func (untouched) leave(context.Context, bool) error { return nil }
