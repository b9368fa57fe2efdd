package sqldedup

import (
	"context"
	"database/sql"
	"errors"
	"sync"

	"github.com/onceward/onceward/internal/deferred"
)

// Tx is the transaction that holds a message's claim. Its ExecContext,
// QueryContext, QueryRowContext and PrepareContext are those of *sql.Tx, so
// generated queries and ORMs can run on it. Each first sends what Insert, Add
// and outbox.Enqueue have buffered, so a handler reads its own writes.
//
// The store ends the transaction, and other messages may share it. Close all
// Rows before the handler returns, and use neither Tx nor its statements
// afterwards: a method that has no error to return then panics.
//
// If the database rolls the transaction back, as after a deadlock, nothing that
// the handler goes on to write persists, even if it ignores the error.
type Tx struct {
	carrier
	store  *Store
	direct direct
	// lifetime ends with the transaction. It serves the methods that take no context.
	lifetime context.Context
	terms    terms

	mu     sync.Mutex
	buffer buffer
	hooks  []func()
	// broken is why buffered writes were lost. Only undoing the savepoint in
	// which that happened lets the transaction commit.
	broken error
	// reordered is true if a write overtook one to another table.
	reordered bool
	// earlySnapshot is true if reading a table's definition may have fixed the
	// snapshot ahead of the handler's first read. The next try need not read it.
	earlySnapshot bool
	// savepoints is how many are open.
	savepoints int
	// prepared is true if the handler holds a statement of its own.
	prepared bool
	// finished is true once the user's function has returned.
	finished bool
}

// carrier is an alias so that the embedded field is not exported.
type carrier = deferred.Carrier

// ExecContext is sql.Tx.ExecContext. A statement with arguments is prepared once
// for all the messages that share the transaction.
func (t *Tx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if err := t.flush(ctx); err != nil {
		return nil, err
	}
	return t.direct.ExecContext(ctx, query, args...)
}

// QueryContext is sql.Tx.QueryContext.
func (t *Tx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := t.flush(ctx); err != nil {
		return nil, err
	}
	return t.direct.QueryContext(ctx, query, args...)
}

// QueryRowContext is sql.Tx.QueryRowContext.
func (t *Tx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	if err := t.flush(ctx); err != nil {
		return t.direct.failedRow(ctx, err)
	}
	return t.direct.QueryRowContext(ctx, query, args...)
}

// PrepareContext is sql.Tx.PrepareContext. The statement is closed with the
// transaction. It runs without Tx knowing, so from here on Insert, Add and
// outbox.Enqueue write at once, which they cannot while Rows are open.
func (t *Tx) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.flushLocked(ctx); err != nil {
		return nil, err
	}
	if err := t.direct.announce(query); err != nil {
		return nil, err
	}
	t.prepared = true
	return t.direct.prepare(ctx, query)
}

// AfterCommit has hook called once the transaction has committed, after the
// hooks added before it and ahead of the message's offset. It is never called
// for work that was rolled back, but a crash or an unknown outcome skips it: what
// must happen belongs in the outbox. A panic in it is logged.
func (t *Tx) AfterCommit(hook func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mustBeOpen()
	t.hooks = append(t.hooks, hook)
}

func (t *Tx) mustBeOpen() {
	if t.finished {
		panic("sqldedup: Tx is used after its handler returned")
	}
}

// finish takes the result of the user's function, sends what that has buffered,
// and returns the result that counts.
func (t *Tx) finish(ctx context.Context, result error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.finished = true
	result = t.conclude(ctx, result)
	if t.buffer.writes != nil {
		t.buffer.reset()
		t.store.buffers.Put(&buffer{writes: t.buffer.writes, values: t.buffer.values})
	}
	t.buffer = buffer{}
	return result
}

// conclude lets no function hide the loss of its buffered writes. t.mu must be held.
func (t *Tx) conclude(ctx context.Context, result error) error {
	switch {
	case result == nil:
		return t.flushLocked(ctx)
	case t.broken != nil && !errors.Is(result, t.broken):
		return t.broken
	}
	return result
}
