package sqldedup

import (
	"context"
	"database/sql"
	"strings"
	"sync"
)

// maxReused is the most statements that one transaction keeps prepared.
const maxReused = 64

// Tx is the transaction that holds a message's claim. Its methods are those of
// *sql.Tx, so generated queries and ORMs can run on it. The store ends it, and
// other messages may share it. Close all Rows before the handler returns, and
// use neither Tx nor its statements afterwards.
//
// If the database rolls the transaction back, as after a deadlock, nothing that
// the handler goes on to write persists, even if it ignores the error.
type Tx struct {
	tx      *sql.Tx
	dialect *dialect

	mu     sync.Mutex
	reused map[string]*sql.Stmt
}

// ExecContext is sql.Tx.ExecContext. A statement with arguments is prepared once
// for all the messages that share the transaction.
func (t *Tx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	stmt, err := t.admit(ctx, query, t.dialect.reuseExec && len(args) > 0)
	switch {
	case err != nil:
		return nil, err
	case stmt != nil:
		return stmt.ExecContext(ctx, args...)
	}
	return t.tx.ExecContext(ctx, query, args...)
}

// QueryContext is sql.Tx.QueryContext.
func (t *Tx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	stmt, err := t.admit(ctx, query, t.dialect.reuseQuery && len(args) > 0)
	switch {
	case err != nil:
		return nil, err
	case stmt != nil:
		return stmt.QueryContext(ctx, args...)
	}
	return t.tx.QueryContext(ctx, query, args...)
}

// QueryRowContext is sql.Tx.QueryRowContext.
func (t *Tx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	stmt, err := t.admit(ctx, query, t.dialect.reuseQuery && len(args) > 0)
	switch {
	case err != nil:
		// Only database/sql can make a Row, and it reports a dead context's error.
		dead, cancel := context.WithCancel(ctx)
		cancel()
		return t.tx.QueryRowContext(failedContext{dead, err}, "")
	case stmt != nil:
		return stmt.QueryRowContext(ctx, args...)
	}
	return t.tx.QueryRowContext(ctx, query, args...)
}

// PrepareContext is sql.Tx.PrepareContext. The statement is closed with the transaction.
func (t *Tx) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	if err := t.dialect.vet(query); err != nil {
		return nil, err
	}
	return t.tx.PrepareContext(ctx, query)
}

// admit vets query. It returns a statement to run in its place only if reuse is true.
func (t *Tx) admit(ctx context.Context, query string, reuse bool) (*sql.Stmt, error) {
	if !reuse {
		return nil, t.dialect.vet(query)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if stmt, ok := t.reused[query]; ok {
		return stmt, nil
	}
	// A text of several statements cannot be prepared as a whole.
	if len(t.reused) == maxReused || strings.Contains(strings.TrimRight(query, "; \t\r\n"), ";") {
		return nil, t.dialect.vet(query)
	}
	stmt, err := t.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	if t.reused == nil {
		t.reused = make(map[string]*sql.Stmt)
	}
	t.reused[query] = stmt
	return stmt, nil
}

// failedContext is an ended context with an error of our choice.
type failedContext struct {
	context.Context
	err error
}

func (c failedContext) Err() error { return c.err }
