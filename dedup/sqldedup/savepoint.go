package sqldedup

import (
	"context"
	"errors"
	"fmt"
	"strconv"
)

var errPanicked = errors.New("the function panicked")

// Savepoint runs fn, and undoes all that fn did on t if it fails or panics: its
// statements, buffered writes, outbox messages and AfterCommit hooks. It returns
// fn's error, or that of a write which fn buffered, and the handler may go on.
// Calls may nest, but no other goroutine may use t meanwhile.
//
// A deadlock or a lost connection is not for the handler to judge: whatever it
// makes of that error, nothing is kept and the message runs again.
func (t *Tx) Savepoint(ctx context.Context, fn func() error) (err error) {
	point, err := t.openSavepoint(ctx)
	if err != nil {
		return err
	}
	err = errPanicked
	defer func() { err = t.closeSavepoint(ctx, point, err) }()
	return fn()
}

type savepoint struct {
	name  string
	hooks int
}

func (t *Tx) openSavepoint(ctx context.Context) (savepoint, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	point := savepoint{"onceward_" + strconv.Itoa(t.savepoints), len(t.hooks)}
	if err := t.flushLocked(ctx); err != nil {
		return point, err
	}
	if err := t.control(ctx, "SAVEPOINT "+point.name); err != nil {
		return point, err
	}
	t.savepoints++
	return point, nil
}

func (t *Tx) closeSavepoint(ctx context.Context, point savepoint, result error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	result = t.conclude(ctx, result)
	t.savepoints--
	if t.store.dialect.contended(result) {
		t.broken = result
		return result
	}
	if result != nil {
		// fn may have failed because ctx ended, and must be undone all the same.
		t.buffer.reset()
		t.hooks, t.broken = t.hooks[:point.hooks], nil
		if err := t.control(t.lifetime, "ROLLBACK TO SAVEPOINT "+point.name); err != nil {
			return errors.Join(result, err)
		}
	}
	if err := t.control(t.lifetime, "RELEASE SAVEPOINT "+point.name); err != nil {
		return errors.Join(result, err)
	}
	return result
}

// control runs a statement without which the transaction must not commit.
func (t *Tx) control(ctx context.Context, statement string) error {
	if _, err := t.direct.tx.ExecContext(ctx, statement); err != nil {
		t.broken = fmt.Errorf("sqldedup: %s: %w", statement, err)
	}
	return t.broken
}
