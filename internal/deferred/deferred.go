// Package deferred lets the outbox queue its writes on a store's transaction,
// though neither imports the other.
package deferred

import (
	"context"
	"database/sql"
)

// Execer runs statements in a transaction.
type Execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Work is a write that can wait for the transaction's next statement or commit.
type Work interface {
	// Flush writes all, which is the Work queued since the last flush, oldest
	// first. It is called on the first of them.
	Flush(ctx context.Context, tx Execer, all []Work) error
}

// Tx is a transaction that takes such writes. A rollback to a savepoint drops
// the work and the hooks that were added since.
type Tx interface {
	// Defer queues work, to be flushed after the handler's own buffered writes.
	Defer(work Work)
	// AfterCommit has hook called once the transaction has committed.
	AfterCommit(hook func())
}

// Carrier gives the struct that embeds it a Tx which only Of can reach, so that
// Defer is no part of that struct's API.
type Carrier struct{ tx Tx }

// Carry returns the Carrier of tx.
func Carry(tx Tx) Carrier { return Carrier{tx} }

func (c Carrier) carried() Tx { return c.tx }

// Of returns the Tx of the Carrier that tx embeds at any depth, or nil if it has none.
func Of(tx Execer) Tx {
	if c, ok := tx.(interface{ carried() Tx }); ok {
		return c.carried()
	}
	return nil
}
