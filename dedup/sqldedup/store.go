package sqldedup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/internal/crashpoint"
	"github.com/onceward/onceward/internal/sqlrow"
	"github.com/onceward/onceward/internal/telemetry"
)

// Store remembers which messages were applied, under one Config.Name. It is
// safe for concurrent use, also by several processes. It holds no connection
// or goroutine between calls, so it needs no closing.
//
// Do not call a Store from inside one of its own handlers: the call would wait
// for a connection or a lock that the handler holds.
type Store struct {
	db      *sql.DB
	config  Config
	dialect dialect
	// name is Config.Name as an SQL literal.
	name string
	// turn, if not nil, is held during each use of db.
	turn    chan struct{}
	shapes  shapes
	sweeper sweeper
	// buffers holds the memory of past transactions, as growing it anew costs more than filling it.
	buffers sync.Pool
	// telemetry is nil without a provider.
	telemetry *telemetry.Store

	mu    sync.Mutex
	stats dedup.Stats
}

func open(ctx context.Context, db *sql.DB, config Config, d dialect) (*Store, error) {
	s := &Store{db: db, config: config, dialect: d, name: string(sqlrow.AppendBytes(nil, config.Name))}
	s.dialect.contended = func(err error) bool { return d.contended(err) || errors.Is(err, crashpoint.ErrInjected) }
	if d.singleWriter {
		s.turn = make(chan struct{}, 1)
	}
	var err error
	s.telemetry, err = telemetry.NewStore(telemetry.Providers{Tracer: config.TracerProvider, Meter: config.MeterProvider}, config.Logger, config.Name)
	if err == nil && d.probe != nil {
		err = s.alone(ctx, func(conn *sql.Conn) error { return d.probe(ctx, conn) })
	}
	if err == nil {
		err = s.prepareTables(ctx)
	}
	if err == nil {
		err = s.noteStaleRetention(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("sqldedup: open store %q: %w", config.Name, err)
	}
	return s, nil
}

// Stats returns the counts since s was opened. A commit whose outcome s could
// not learn is missing from them; its messages count as duplicates when they return.
func (s *Store) Stats() dedup.Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats
}

func (s *Store) count(more dedup.Stats) {
	s.telemetry.Count(telemetry.Applied, more.Applied)
	s.telemetry.Count(telemetry.Duplicate, more.Duplicates)
	s.telemetry.Count(telemetry.Conflict, more.Conflicts)
	s.telemetry.Count(telemetry.Parked, more.Parked)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats.Applied += more.Applied
	s.stats.Duplicates += more.Duplicates
	s.stats.Conflicts += more.Conflicts
	s.stats.Parked += more.Parked
}
