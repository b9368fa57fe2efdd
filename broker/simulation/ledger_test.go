package simulation_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"slices"
	"sync"

	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/internal/history"
)

// ledger is the billers' database, which no fault touches.
type ledger interface {
	handler(*life) consumer.Handler
	// effects lists the orders as they were billed.
	effects(context.Context) ([]string, error)
	close() error
}

func (w *world) openLedger(ctx context.Context) error {
	if !w.SQLite || w.Billers == 0 {
		w.ledger = &memoryLedger{}
		return nil
	}
	db, err := sql.Open("sqlite", filepath.Join(w.tempDir(), "ledger.db")+"?_pragma=synchronous(off)&_pragma=journal_mode(wal)")
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(1) // or SQLite would wait for its lock in real time
	book := &sqlLedger{db: db}
	if _, err = db.ExecContext(ctx, "CREATE TABLE bills (number INTEGER PRIMARY KEY, id TEXT NOT NULL)"); err == nil {
		book.store, err = sqldedup.SQLite(ctx, db, sqldedup.Config{Name: billing, AllowLostCommits: true, Logger: w.logger("store")})
	}
	if err != nil {
		return errors.Join(err, db.Close())
	}
	w.ledger = book
	return nil
}

// memoryLedger costs no time, and lets each delivery be recorded.
type memoryLedger struct {
	mu     sync.Mutex
	billed []string
}

func (b *memoryLedger) handler(l *life) consumer.Handler {
	var failed sync.Map // of *consumer.Message; the attempt may have been cancelled, and then does not count
	return consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		if _, again := failed.LoadAndDelete(m); m.Attempt() == 1 && !again {
			l.saw(history.Poll, m)
		}
		if err := l.labour(ctx, m); err != nil {
			failed.Store(m, nil)
			return err
		}
		l.role.thaw()
		l.saw(history.Handle, m)
		b.mu.Lock()
		defer b.mu.Unlock()
		if !slices.Contains(b.billed, m.ID()) {
			b.billed = append(b.billed, m.ID())
		}
		return nil
	})
}

func (b *memoryLedger) effects(context.Context) ([]string, error) { return b.billed, nil }
func (*memoryLedger) close() error                                { return nil }

type sqlLedger struct {
	db    *sql.DB
	store *sqldedup.Store
}

func (b *sqlLedger) handler(l *life) consumer.Handler {
	return witness{life: l, Handler: b.store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		if _, err := tx.ExecContext(ctx, "INSERT INTO bills (id) VALUES (?)", m.ID()); err != nil {
			return err
		}
		return l.labour(ctx, m)
	})}
}

// witness records what a store has finished, duplicates included.
type witness struct {
	consumer.Handler
	life *life
}

func (w witness) Handle(ctx context.Context, run []*consumer.Message) []error {
	w.life.role.thaw()
	results := w.Handler.Handle(ctx, run)
	for i, m := range run {
		if results == nil || results[i] == nil {
			w.life.saw(history.Handle, m)
		}
	}
	return results
}

func (b *sqlLedger) effects(ctx context.Context) (ids []string, err error) {
	rows, err := b.db.QueryContext(ctx, "SELECT id FROM bills ORDER BY number")
	if err != nil {
		return nil, err
	}
	for err == nil && rows.Next() {
		var id string
		err = rows.Scan(&id)
		ids = append(ids, id)
	}
	return ids, errors.Join(err, rows.Err(), rows.Close())
}

func (b *sqlLedger) close() error { return b.db.Close() }
