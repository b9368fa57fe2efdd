package sqldedup

import (
	"context"
	"database/sql"
	"strings"
	"sync"

	"github.com/onceward/onceward/dedup/internal/crashpoint"
)

// maxReused is the most statements that one transaction keeps prepared.
const maxReused = 64

// direct runs statements on a transaction at once. It refuses those that could
// commit, and prepares the others once where that pays.
type direct struct {
	tx      *sql.Tx
	dialect *dialect
	hook    crashpoint.Hook

	mu     sync.Mutex
	reused map[string]*sql.Stmt
}

func (d *direct) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return d.exec(ctx, query, len(args) > 0, args)
}

// exec prepares query for later use only if it is likely to come again.
func (d *direct) exec(ctx context.Context, query string, likelyAgain bool, args []any) (sql.Result, error) {
	stmt, err := d.admit(ctx, query, d.dialect.reuseExec && likelyAgain)
	switch {
	case err != nil:
		return nil, err
	case stmt != nil:
		return stmt.ExecContext(ctx, args...)
	}
	return d.tx.ExecContext(ctx, query, args...)
}

func (d *direct) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	stmt, err := d.admit(ctx, query, d.dialect.reuseQuery && len(args) > 0)
	switch {
	case err != nil:
		return nil, err
	case stmt != nil:
		return stmt.QueryContext(ctx, args...)
	}
	return d.tx.QueryContext(ctx, query, args...)
}

func (d *direct) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	stmt, err := d.admit(ctx, query, d.dialect.reuseQuery && len(args) > 0)
	switch {
	case err != nil:
		return d.failedRow(ctx, err)
	case stmt != nil:
		return stmt.QueryRowContext(ctx, args...)
	}
	return d.tx.QueryRowContext(ctx, query, args...)
}

func (d *direct) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if err := d.dialect.vet(query); err != nil {
		return nil, err
	}
	return d.tx.PrepareContext(ctx, query)
}

// announce returns an error if a test wants query to fail.
func (d *direct) announce(query string) error {
	if d.hook.Reach(crashpoint.Point{Kind: crashpoint.Statement, Query: query}) {
		return crashpoint.ErrInjected
	}
	return nil
}

// admit vets query. It returns a statement to run in its place only if reuse is true.
func (d *direct) admit(ctx context.Context, query string, reuse bool) (*sql.Stmt, error) {
	if err := d.announce(query); err != nil {
		return nil, err
	}
	if !reuse {
		return nil, d.dialect.vet(query)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if stmt, ok := d.reused[query]; ok {
		return stmt, nil
	}
	// A text of several statements cannot be prepared as a whole.
	if len(d.reused) == maxReused || strings.Contains(strings.TrimRight(query, "; \t\r\n"), ";") {
		return nil, d.dialect.vet(query)
	}
	stmt, err := d.prepare(ctx, query)
	if err != nil {
		return nil, err
	}
	if d.reused == nil {
		d.reused = make(map[string]*sql.Stmt)
	}
	d.reused[query] = stmt
	return stmt, nil
}

// failedRow returns a Row that holds err. Only database/sql can make a Row, and
// it reports a dead context's error.
func (d *direct) failedRow(ctx context.Context, err error) *sql.Row {
	dead, cancel := context.WithCancel(ctx)
	cancel()
	return d.tx.QueryRowContext(failedContext{dead, err}, "")
}

// failedContext is an ended context with an error of our choice.
type failedContext struct {
	context.Context
	err error
}

func (c failedContext) Err() error { return c.err }
