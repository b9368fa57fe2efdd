// Package storecontract_test runs the suite of internal/storecontract on every store.
package storecontract_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"path/filepath"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/mysqltest"
	"github.com/onceward/onceward/internal/storecontract"
)

var quiet = slog.New(slog.DiscardHandler)

func TestSQLite(t *testing.T) {
	t.Parallel()
	storecontract.Run(t, func(t *testing.T) storecontract.Backend {
		db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "orders.db")+"?_pragma=journal_mode(WAL)&_pragma=busy_timeout(60000)")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := db.Close(); err != nil {
				t.Error(err)
			}
		})
		return newSQLBackend(t, db, sqldedup.SQLite, "INTEGER PRIMARY KEY")
	})
}

func TestMySQLAndMariaDB(t *testing.T) {
	t.Parallel()
	mysqltest.Each(t, func(t *testing.T, server mysqltest.Server) {
		t.Parallel()
		storecontract.Run(t, func(t *testing.T) storecontract.Backend {
			return newSQLBackend(t, mysqltest.Open(t, server.Config(t)), sqldedup.MySQL, "BIGINT AUTO_INCREMENT PRIMARY KEY")
		})
	})
}

type sqlOpener func(context.Context, *sql.DB, sqldedup.Config) (*sqldedup.Store, error)

type sqlBackend struct {
	db   *sql.DB
	open sqlOpener
}

func newSQLBackend(t *testing.T, db *sql.DB, open sqlOpener, serial string) sqlBackend {
	if _, err := db.Exec("CREATE TABLE effects (seq " + serial + ", effect BLOB NOT NULL)"); err != nil {
		t.Fatal(err)
	}
	return sqlBackend{db, open}
}

func (b sqlBackend) Open(ctx context.Context, c storecontract.Config) (storecontract.Store, error) {
	store, err := b.open(ctx, b.db, sqldedup.Config{Name: c.Name, Fingerprint: c.Fingerprint, Retention: c.Retention, Logger: quiet})
	return sqlStore{store}, err
}

func (b sqlBackend) Effects(ctx context.Context) (effects []string, err error) {
	rows, err := b.db.QueryContext(ctx, "SELECT effect FROM effects ORDER BY seq")
	if err != nil {
		return nil, err
	}
	for err == nil && rows.Next() {
		effects = append(effects, "")
		err = rows.Scan(&effects[len(effects)-1])
	}
	return effects, errors.Join(err, rows.Err(), rows.Close())
}

type sqlStore struct{ *sqldedup.Store }

func inserting(ctx context.Context, tx *sqldedup.Tx) storecontract.Record {
	return func(effect string) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO effects (effect) VALUES (?)", []byte(effect))
		return err
	}
}

func (s sqlStore) Do(ctx context.Context, r dedup.Request, fn func(storecontract.Record) ([]byte, error)) (dedup.Result, error) {
	return s.Store.Do(ctx, r, func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) { return fn(inserting(ctx, tx)) })
}

func (s sqlStore) Handler(fn func(storecontract.Record, *consumer.Message) error) consumer.Handler {
	return s.Store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		return fn(inserting(ctx, tx), m)
	})
}
