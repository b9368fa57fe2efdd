// Package stores opens a service's dedup store for the command line. It creates
// nothing: a file, table, key or name that is not there is an error.
package stores

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/dedup/sqldedup"
)

const (
	// openTimeout is how long a server has to let us in and answer the start-up checks.
	openTimeout = 30 * time.Second
	// namesShown is the most store names that an error offers.
	namesShown = 20
	// anyName opens a store whose name does not matter.
	anyName = "onceward"
)

// ErrUnused means that no store has ever been opened in the database.
var ErrUnused = errors.New("it has none of Onceward's tables")

// Kind is a kind of server.
type Kind string

// The kinds of server that can hold a store.
const (
	MySQL  Kind = "MySQL"
	SQLite Kind = "SQLite"
	Redis  Kind = "Redis"
)

// Location says where a store is.
type Location struct {
	Kind Kind
	// DSN is what the service gives its driver, or for Redis a URL. It may hold a password.
	DSN string
	// Name is the store's Config.Name. If it is empty, only the server is checked.
	Name string
	// HashTag is a Redis store's Config.HashTag.
	HashTag string
	// AssumeDurable is a Redis store's Config.AssumeDurable.
	AssumeDurable bool
}

// Options says what a store is opened for. The zero value is for looking.
type Options struct {
	// Write is for a caller that changes the store.
	Write bool
	// Strict refuses a server that may lose commits, as the service does.
	Strict bool
	// Logger gets the store's warnings. Default: none does.
	Logger *slog.Logger
}

// common is what every kind of store can do.
type common interface {
	dedup.Ledger
	Conflicts(context.Context) iter.Seq2[dedup.Conflict, error]
	Dismiss(context.Context, dedup.Conflict) error
	RecordedRetention(context.Context) (time.Duration, error)
}

// Store is an open store.
type Store struct {
	common
	// One of these is the same store, unless it is in Redis and was given no name.
	SQL   *sqldedup.Store
	Redis *redisdedup.Guard
	// Client reaches a Redis store's servers.
	Client redis.UniversalClient

	close func() error
}

// FirstConflict returns when the oldest conflict that waits was seen, or the zero time.
func (s *Store) FirstConflict(ctx context.Context) (time.Time, error) {
	for conflict, err := range s.Conflicts(ctx) {
		return conflict.SeenAt, err
	}
	return time.Time{}, nil
}

// Close ends the store's connections.
func (s *Store) Close() { _ = s.close() } // all that was written has been confirmed

// Open opens the store at l.
func Open(ctx context.Context, l Location, options Options) (store *Store, err error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	switch l.Kind {
	case MySQL:
		store, err = openMySQL(ctx, l, options)
	case SQLite:
		store, err = openSQLite(ctx, l, options)
	case Redis:
		store, err = openRedis(ctx, l, options)
	default:
		err = fmt.Errorf("no store is kept in %q", l.Kind)
	}
	return store, err
}

// sqlKind is what differs between MySQL and SQLite.
type sqlKind struct {
	open func(context.Context, *sql.DB, sqldedup.Config) (*sqldedup.Store, error)
	// countTables counts the tables whose names begin as ours do.
	countTables string
}

// openSQL takes db over.
func openSQL(ctx context.Context, db *sql.DB, kind sqlKind, name string, options Options) (_ *Store, err error) {
	defer func() {
		if err != nil {
			_ = db.Close()
		}
	}()
	var tables int
	if err := db.QueryRowContext(ctx, kind.countTables).Scan(&tables); err != nil {
		return nil, err
	}
	config := sqldedup.Config{Name: name, ExistingTables: true, AllowLostCommits: !options.Strict, Logger: options.Logger}
	if name == "" {
		config.Name = anyName
	}
	store, err := kind.open(ctx, db, config)
	switch {
	case errors.Is(err, sqldedup.ErrSchema) && tables == 0:
		return nil, fmt.Errorf("%w: give the database that the service uses", ErrUnused)
	case err != nil:
		return nil, err
	case name != "":
		if err := checkName(ctx, store, name); err != nil {
			return nil, err
		}
	}
	return &Store{common: store, SQL: store, close: db.Close}, nil
}

func checkName(ctx context.Context, store *sqldedup.Store, name string) error {
	switch names, err := store.StoreNames(ctx); {
	case err != nil || slices.Contains(names, name):
		return err
	case len(names) == 0:
		return fmt.Errorf("no store has handled a message here, %q included: give the database that the service uses", name)
	default:
		return fmt.Errorf("no store named %q has handled a message here: give one of %q", name, names[:min(len(names), namesShown)])
	}
}
