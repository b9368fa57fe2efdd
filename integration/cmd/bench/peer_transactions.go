package main

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

const (
	seenTable = "CREATE TABLE seen (id VARBINARY(255) NOT NULL PRIMARY KEY)"
	deadlock  = 1213
)

// sending is how statements reach the server.
type sending string

const (
	prepared     sending = "prepared"
	interpolated sending = "interpolated"
	// joined sends a message's writes and its COMMIT in one round trip.
	joined sending = "joined"
)

type transactionTuning struct {
	Workers    int
	Statements sending
}

type statement struct {
	query string
	args  []driver.Value
}

// effect is what the peer does for a fresh message.
type effect struct {
	wait   time.Duration
	writes func(id string, value []byte) ([]statement, error)
}

// byTransactions is the peer that gives each message a transaction with a dedup
// insert. The first of workers is the guess from which the search starts.
func (l ledger) byTransactions(e effect, workers ...int) tuner {
	peer := func(t transactionTuning) trial {
		return func(ctx context.Context, r run) (figures []float64, err error) {
			if err := l.db.run(ctx, "TRUNCATE seen"); err != nil {
				return nil, err
			}
			var pool []worker
			for range t.Workers {
				s, openErr := openSession(ctx, l.db.config, t.Statements)
				if openErr != nil {
					return nil, openErr
				}
				defer func() { err = errors.Join(err, s.conn.Close()) }()
				pool = append(pool, s.worker(e))
			}
			return l.trial(byWorkers(pool))(ctx, r)
		}
	}
	return search(transactionTuning{workers[0], joined}, peer,
		vary(func(t *transactionTuning) *int { return &t.Workers }, workers...),
		vary(func(t *transactionTuning) *sending { return &t.Statements }, prepared, interpolated))
}

// session is a worker's own connection. It bypasses the pool, and needs no BEGIN.
type session struct {
	conn       driver.Conn
	sending    sending
	statements map[string]driver.Stmt
}

func openSession(ctx context.Context, config *mysql.Config, how sending) (*session, error) {
	config = config.Clone()
	config.InterpolateParams, config.MultiStatements = true, how == joined
	config.Params = map[string]string{"autocommit": "0", "transaction_isolation": "'READ-COMMITTED'"}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	conn, err := connector.Connect(ctx)
	return &session{conn, how, map[string]driver.Stmt{}}, err
}

func (s *session) worker(e effect) worker {
	return func(ctx context.Context, id string, value []byte) error {
		// Decoding comes first, so that no lock is held meanwhile.
		writes, err := e.writes(id, value)
		if err != nil {
			return err
		}
		writes = append(writes, statement{query: "COMMIT"})
		if s.sending == joined {
			writes = []statement{join(writes)}
		}
		for {
			err := s.transact(ctx, id, e.wait, writes)
			if refusal, ok := errors.AsType[*mysql.MySQLError](err); !ok || refusal.Number != deadlock {
				return err
			}
		}
	}
}

func join(statements []statement) (all statement) {
	var queries []string
	for _, s := range statements {
		queries, all.args = append(queries, s.query), slices.Concat(all.args, s.args)
	}
	all.query = strings.Join(queries, ";")
	return all
}

func (s *session) transact(ctx context.Context, id string, wait time.Duration, writes []statement) error {
	result, err := s.exec(ctx, statement{"INSERT IGNORE INTO seen VALUES (?)", []driver.Value{id}})
	if err != nil {
		return err
	}
	if fresh, err := result.RowsAffected(); err != nil {
		return err
	} else if fresh == 0 {
		writes, wait = []statement{{query: "ROLLBACK"}}, 0
	}
	time.Sleep(wait)
	for _, write := range writes {
		if _, err := s.exec(ctx, write); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) exec(ctx context.Context, st statement) (result driver.Result, err error) {
	args := make([]driver.NamedValue, len(st.args))
	for i, value := range st.args {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: value}
	}
	if s.sending != prepared || len(args) == 0 {
		return s.conn.(driver.ExecerContext).ExecContext(ctx, st.query, args)
	}
	stmt := s.statements[st.query]
	if stmt == nil {
		if stmt, err = s.conn.Prepare(st.query); err != nil {
			return nil, err
		}
		s.statements[st.query] = stmt
	}
	return stmt.(driver.StmtExecContext).ExecContext(ctx, args)
}
