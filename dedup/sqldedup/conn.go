package sqldedup

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/onceward/onceward/internal/retry"
)

// connect takes a connection from the pool and readies it with enter. For a
// database with one writer it first queues behind this store's other goroutines,
// which is faster and fairer than polling for the lock. The caller must call disconnect.
func (s *Store) connect(ctx context.Context, enter enterFunc) (*sql.Conn, session, error) {
	if s.turn != nil {
		select {
		case s.turn <- struct{}{}:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
	conn, err := s.db.Conn(ctx)
	if err != nil {
		s.endTurn()
		return nil, nil, err
	}
	session, err := enter(ctx, conn)
	if err != nil {
		s.disconnect(conn, err)
		return nil, nil, err
	}
	return conn, session, nil
}

// disconnect gives conn back to the pool or, if something spoilt it, closes it for good.
func (s *Store) disconnect(conn *sql.Conn, spoilt error) {
	if spoilt != nil {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn })
	}
	_ = conn.Close()
	s.endTurn()
}

func (s *Store) endTurn() {
	if s.turn != nil {
		<-s.turn
	}
}

// alone calls use, which runs one statement outside any transaction, and again
// if the database was merely busy.
func (s *Store) alone(ctx context.Context, use func(*sql.Conn) error) error {
	backoff := retry.New(firstPause, longestPause)
	for try := 1; ; try++ {
		conn, session, err := s.connect(ctx, s.dialect.enterAlone)
		if err != nil {
			return err
		}
		err = use(conn)
		s.disconnect(conn, session.leave(context.WithoutCancel(ctx), true))
		if !s.dialect.contended(err) || try == maxTries || backoff.Wait(ctx) != nil {
			return err
		}
	}
}

func (s *Store) execAlone(ctx context.Context, query string) (rows int, err error) {
	err = s.alone(ctx, func(conn *sql.Conn) error {
		rows, err = affected(conn.ExecContext(ctx, query))
		return err
	})
	return rows, err
}
