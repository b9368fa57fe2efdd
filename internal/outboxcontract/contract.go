// Package outboxcontract is the test suite that the outbox must pass on every
// database. It is a package, not a test file, so that the integration module can
// run it too.
package outboxcontract

import (
	"context"
	"database/sql"
	"testing"

	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer/outbox"
)

// Database is a kind of database, with one choice of settings.
type Database struct {
	// Driver is its name in database/sql.
	Driver string
	// DSN creates an empty database that lasts for the test.
	DSN func(testing.TB) string
	// MaxConns bounds each pool, unless it is 0.
	MaxConns int

	// Open is outbox.MySQL or outbox.SQLite, and NewStore its like in sqldedup.
	Open     func(context.Context, *sql.DB, outbox.Config) (*outbox.Outbox, error)
	NewStore func(context.Context, *sql.DB, sqldedup.Config) (*sqldedup.Store, error)
	// Schema is the DDL exported for it.
	Schema []string
	// Contended reports whether a writer should run its transaction again.
	Contended func(error) bool
}

type test struct {
	name string
	run  func(*Fixture)
}

// Run runs the suite on d, all but Torture.
func Run(t *testing.T, d Database) {
	for _, tests := range [][]test{sendTests(), storeTests(), schemaTests(), failureTests(), rivalTests(), shelfTests()} {
		for _, test := range tests {
			t.Run(test.name, func(t *testing.T) {
				t.Parallel()
				test.run(New(t, d))
			})
		}
	}
}
