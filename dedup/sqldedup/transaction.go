package sqldedup

import (
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/internal/crashpoint"
	"github.com/onceward/onceward/internal/deferred"
)

// endGrace is how long we wait for COMMIT or ROLLBACK once the context has
// ended. A dead link may take minutes to fail.
const endGrace = time.Second

var (
	errRolledBack = errors.New("transaction was rolled back")
	errNoReply    = errors.New("the database did not answer in time")
)

// transaction is the store's side of a Tx: one try, on one connection.
type transaction struct {
	Tx
	conn    *sql.Conn
	session session

	// token marks the claims that this transaction wrote.
	token int64
	// witness is one of those claims, if there is any. Whether it holds token
	// afterwards tells whether the transaction committed.
	witness *claimKey
	// value, unless nil, is what the function given to Do returned.
	value []byte
	// These are counted and announced after the commit.
	stats  dedup.Stats
	parked []Parked

	// decision takes true to commit and false to roll back.
	decision chan bool
	ended    chan struct{}
	// outcome is nil if the transaction committed. It is set before ended is closed.
	outcome error
	// abandoned is true once endGrace has passed.
	abandoned bool
}

func (s *Store) newTransaction(ctx context.Context) *transaction {
	t := &transaction{Tx: Tx{store: s, direct: direct{dialect: &s.dialect}, lifetime: ctx}, token: rand.Int64()}
	t.carrier = deferred.Carry(deferring{&t.Tx})
	return t
}

// begin starts a transaction, which is rolled back as soon as ctx ends, even if
// a handler is stuck. The caller must call rollback, whatever else it does.
func (s *Store) begin(ctx context.Context) (*transaction, error) {
	hook := crashpoint.From(ctx)
	hook.Reach(crashpoint.Point{Kind: crashpoint.Begin, DB: s.db, SQLite: s.dialect.sqlite})
	conn, session, err := s.connect(ctx, s.dialect.enter)
	if err != nil {
		return nil, err
	}
	t := s.newTransaction(ctx)
	t.conn, t.session, t.decision, t.ended = conn, session, make(chan bool, 1), make(chan struct{})
	t.direct.hook = hook
	begun := make(chan error, 1)
	go t.oversee(ctx, begun)
	select {
	case err = <-begun:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		t.rollback(ctx)
		return nil, err
	}
	return t, nil
}

// oversee makes the calls that drivers cannot cancel, so that our caller can
// stop waiting for them.
func (t *transaction) oversee(ctx context.Context, begun chan<- error) {
	defer close(t.ended)
	// Left to itself, database/sql would roll back in the background when ctx
	// ends, and we could restore the connection before that had happened.
	lasting := context.WithoutCancel(ctx)
	var err error
	t.direct.tx, err = t.conn.BeginTx(lasting, nil)
	begun <- err
	if err == nil {
		commit := false
		select {
		case commit = <-t.decision:
		case <-ctx.Done():
		}
		if commit {
			t.session.allowCommit()
			err = t.direct.tx.Commit()
			t.outcome = err
		} else {
			err = t.direct.tx.Rollback()
			t.outcome = errRolledBack
		}
	}
	t.store.disconnect(t.conn, t.session.leave(lasting, err == nil))
}

// commit returns errRolledBack if COMMIT was never sent.
func (t *transaction) commit(ctx context.Context) error {
	if t.direct.hook.Reach(crashpoint.Point{Kind: crashpoint.Commit}) {
		t.rollback(ctx)
		return errNoReply
	}
	t.decision <- ctx.Err() == nil
	err := t.await(ctx)
	if err == nil && t.direct.hook.Reach(crashpoint.Point{Kind: crashpoint.Committed}) {
		return errNoReply
	}
	return err
}

// rollback changes nothing if commit came first.
func (t *transaction) rollback(ctx context.Context) {
	select {
	case t.decision <- false:
	default:
	}
	_ = t.await(ctx)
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

// exec runs one of the store's own statements and returns the number of affected rows.
func (t *transaction) exec(ctx context.Context, query string) (int, error) {
	return affected(t.direct.tx.ExecContext(ctx, query))
}
