package sqldedup

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"math/rand/v2"
	"sync"
	"time"
)

// endGrace is how long we wait for COMMIT or ROLLBACK once the context has
// ended. Drivers cannot cancel those, and a dead link may take minutes to fail.
const endGrace = time.Second

var (
	errRolledBack = errors.New("transaction was rolled back")
	errNoReply    = errors.New("the database did not answer in time")
)

// transaction is the store's side of a Tx: one try, on one connection.
type transaction struct {
	Tx
	store   *Store
	conn    *sql.Conn
	session session

	// token marks the claims that this transaction wrote.
	token int64
	// witness is one of those claims, if there is any. Whether it holds token
	// afterwards tells whether the transaction committed.
	witness *claimKey

	unwatch func() bool
	ending  sync.Once
	ended   chan struct{}
	// outcome is nil if the transaction committed. It is set before ended is closed.
	outcome error
	// abandoned is true once endGrace has passed.
	abandoned bool
}

// begin starts a transaction, which is rolled back as soon as ctx ends, even if
// a handler is stuck. The caller must call rollback, whatever else it does.
func (s *Store) begin(ctx context.Context) (*transaction, error) {
	if err := s.takeTurn(ctx); err != nil {
		return nil, err
	}
	conn, err := s.db.Conn(ctx)
	if err != nil {
		s.endTurn()
		return nil, err
	}
	t := &transaction{store: s, conn: conn, token: rand.Int64(), ended: make(chan struct{})}
	t.dialect = &s.dialect
	if t.session, err = s.dialect.enter(ctx, conn); err != nil {
		t.release(false)
		return nil, err
	}
	// Left to itself, database/sql would roll back in the background when ctx
	// ends, and we could restore the connection before that had happened.
	if t.tx, err = conn.BeginTx(context.WithoutCancel(ctx), nil); err != nil {
		t.release(t.session.leave(context.WithoutCancel(ctx), false) == nil)
		return nil, err
	}
	t.unwatch = context.AfterFunc(ctx, func() { t.end(false) })
	return t, nil
}

// commit returns errRolledBack if COMMIT was never sent.
func (t *transaction) commit(ctx context.Context) error {
	t.end(ctx.Err() == nil)
	return t.await(ctx)
}

// rollback changes nothing if commit came first.
func (t *transaction) rollback(ctx context.Context) {
	t.unwatch()
	t.end(false)
	_ = t.await(ctx)
}

// end starts to commit or roll back, unless that has begun.
func (t *transaction) end(commit bool) {
	t.ending.Do(func() {
		go func() {
			defer close(t.ended)
			var err error
			if commit {
				t.session.allowCommit()
				err = t.tx.Commit()
				t.outcome = err
			} else {
				err = t.tx.Rollback()
				t.outcome = errRolledBack
			}
			t.release(t.session.leave(context.Background(), err == nil) == nil)
		}()
	})
}

func (t *transaction) await(ctx context.Context) error {
	select {
	case <-t.ended:
		return t.outcome
	case <-ctx.Done():
	}
	if !t.abandoned {
		select {
		case <-t.ended:
			return t.outcome
		case <-time.After(endGrace):
			t.abandoned = true
		}
	}
	return errNoReply
}

// release gives the connection back to the pool, or closes it for good.
func (t *transaction) release(reusable bool) {
	if !reusable {
		_ = t.conn.Raw(func(any) error { return driver.ErrBadConn })
	}
	_ = t.conn.Close()
	t.store.endTurn()
}

// exec runs one of the store's own statements and returns the number of affected rows.
func (t *transaction) exec(ctx context.Context, query string) (int, error) {
	return affected(t.tx.ExecContext(ctx, query))
}
