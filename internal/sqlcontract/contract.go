// Package sqlcontract is the test suite that every SQL store must pass: what
// package storecontract leaves out, and what a connection's settings could change.
// It is a package, not a test file, so that the integration module can run it too.
package sqlcontract

import (
	"context"
	"database/sql"
	"testing"

	"github.com/onceward/onceward/dedup/sqldedup"
)

// Database is a kind of database, with one choice of settings.
type Database struct {
	// Open returns a pool on an empty database, and closes it when the test ends.
	Open func(t testing.TB) *sql.DB
	// Reuse, if not nil, is a faster Open whose database may hold the empty tables
	// of a Fixture. Tests that use it do not overlap.
	Reuse func(t testing.TB) *sql.DB
	// NewStore is sqldedup.MySQL or sqldedup.SQLite.
	NewStore func(context.Context, *sql.DB, sqldedup.Config) (*sqldedup.Store, error)
	// Schema is the DDL exported for it.
	Schema []string
	// Serial defines a primary key column that numbers rows as they are inserted.
	Serial string
	// Unsigned is a column type that refuses negative numbers.
	Unsigned string
	// Exact is a column type for short text that compares as bytes.
	Exact string
	// NoCase is a collation that ignores case.
	NoCase string
	// OrAdd ends an INSERT into (k, n) so that it adds to n if k exists.
	OrAdd string
	// SingleWriter is true if transactions that write cannot overlap.
	SingleWriter bool
	// Isolation goes into every store's Config.
	Isolation sql.IsolationLevel
}

type test struct {
	name string
	run  func(*testing.T, Database)
}

// Run runs the suite on d.
func Run(t *testing.T, d Database) {
	for _, tests := range [][]test{
		doTests(), handlerTests(), bufferTests(), savepointTests(), effectTests(),
		parkingTests(), retryTests(), resolveTests(), retentionTests(), schemaTests(), rivalTests(),
	} {
		for _, test := range tests {
			t.Run(test.name, func(t *testing.T) { test.run(t, d) })
		}
	}
}

// bothHandlers runs a test once with Store.Handler and once with Store.BatchHandler.
func bothHandlers(run func(*testing.T, *Fixture)) func(*testing.T, Database) {
	return func(t *testing.T, d Database) {
		t.Run("Handler", func(t *testing.T) { run(t, New(t, d)) })
		t.Run("BatchHandler", func(t *testing.T) {
			f := New(t, d)
			f.Batch = true
			run(t, f)
		})
	}
}

func once(run func(*testing.T, *Fixture)) func(*testing.T, Database) {
	return func(t *testing.T, d Database) { run(t, New(t, d)) }
}
