package sqldedup

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/internal/limits"
)

// Limits of a Store. A later version may raise them.
const (
	// MaxNameBytes is the most bytes in Config.Name.
	MaxNameBytes = 64
	// MaxKeptBytes is the most bytes of key, value and headers together in a
	// message that is parked, or whose content is kept as a conflict. A small
	// max_allowed_packet lowers it.
	MaxKeptBytes = 16 << 20
)

// batchLimit is the largest Config.MaxBatch.
const batchLimit = 4096

// Config sets up a Store. Only Name is required.
type Config struct {
	// Name keeps this store's ids apart from those of other stores in the
	// database. Two functions that read one topic need two names.
	// Changing the name forgets every id.
	Name string

	// Fingerprint picks the content that copies of one message must agree on.
	// Set it if a resend may differ, as in a time stamp. It must depend on the
	// Request alone; a message on which it panics is parked. The default is
	// dedup.Request.Fingerprint.
	Fingerprint func(dedup.Request) dedup.Fingerprint

	// Retention is the window for resends; an id is kept for twice as long. A message
	// that may be a copy of one whose id is gone is parked with dedup.ErrExpired, and
	// a Request with a Time is refused. The default is to keep ids for ever.
	Retention time.Duration

	// AllowLostCommits lets the store open on a database that does not sync each
	// commit. A crash may then lose messages. See ErrNotDurable.
	AllowLostCommits bool

	// ExistingTables makes the store only check its tables, never create them.
	// MySQLSchema and SQLiteSchema give the statements for a migration.
	ExistingTables bool

	// Isolation is the level of the store's transactions on MySQL, whatever the
	// server's default. The default is sql.LevelReadCommitted. Under
	// sql.LevelRepeatableRead, Handler gives each message its own transaction,
	// because a shared snapshot would be stale. sql.LevelSerializable is also
	// accepted. SQLite is always serializable.
	Isolation sql.IsolationLevel

	// AllowProcedures lets handlers CALL stored procedures on MySQL. By setting
	// it you vouch that none starts, commits or rolls back a transaction: that
	// would commit claims without their writes, and lose those messages.
	AllowProcedures bool

	// NoHiddenTriggers vouches that no table given to Tx.Insert or Tx.Add has a
	// trigger that MySQL hides, as it does from a user without the TRIGGER
	// privilege. Otherwise such a user's buffered writes are not merged.
	NoHiddenTriggers bool

	// MaxBatch is the most messages in one transaction: at most 4096, and 2048
	// by default.
	MaxBatch int
	// MaxTxTime is how long handlers should keep a shared transaction open.
	// Handler starts no further message in it after that; BatchHandler gets
	// smaller batches. It interrupts nothing. The default is 250 ms.
	MaxTxTime time.Duration

	// RetryInterval is how often parked messages are looked for, and the wait
	// before the first retry of one. The wait doubles with each failure, up to
	// 64 times this. The default is 1 s.
	RetryInterval time.Duration
	// RetryTimeout cancels a retry of parked messages. The default is 1 min.
	RetryTimeout time.Duration

	// OnPark is called once a message has been parked or queued behind a parked one,
	// and again if a retry ends in a permanent error. It runs outside any
	// transaction and may use the store, but holds up the messages of its run. A
	// crash skips it, so alert on Store.Waiting too. The default is none.
	OnPark func(ctx context.Context, parked Parked)

	// Logger is told of conflicts, parking and failed retries. The default is slog.Default().
	Logger *slog.Logger

	// TracerProvider gets a span for each call of Do. Those of a handler come
	// from consumer.Config.TracerProvider. The default is no spans.
	TracerProvider trace.TracerProvider
	// MeterProvider is told of the counts in Stats, and of what is parked while a
	// handler of the store runs. The default is no metrics.
	MeterProvider metric.MeterProvider
}

// complete returns c with its defaults filled in, or every problem with it.
func (c Config) complete(db *sql.DB) (Config, error) {
	var problems []error
	if db == nil {
		problems = append(problems, errors.New("db is nil"))
	}
	if c.Name == "" {
		problems = append(problems, errors.New("Config.Name is empty"))
	}
	problems = append(problems, limits.CheckBytes("Config.Name", len(c.Name), MaxNameBytes))
	switch c.Isolation {
	case sql.LevelDefault:
		c.Isolation = sql.LevelReadCommitted
	case sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable:
	default:
		problems = append(problems, fmt.Errorf(
			"Config.Isolation is %v; want read committed, repeatable read or serializable", c.Isolation))
	}
	if c.MaxBatch < 0 || c.MaxBatch > batchLimit {
		problems = append(problems, fmt.Errorf("Config.MaxBatch is %d; want 0 to %d", c.MaxBatch, batchLimit))
	}
	c.MaxBatch = cmp.Or(c.MaxBatch, 2048)

	fill := func(field string, value *time.Duration, fallback time.Duration) {
		if *value < 0 {
			problems = append(problems, fmt.Errorf("%s is %v; want 0 or more", field, *value))
		}
		*value = cmp.Or(*value, fallback)
	}
	fill("Config.MaxTxTime", &c.MaxTxTime, 250*time.Millisecond)
	fill("Config.RetryInterval", &c.RetryInterval, time.Second)
	fill("Config.RetryTimeout", &c.RetryTimeout, time.Minute)

	if c.Retention != 0 && c.Retention < time.Millisecond {
		problems = append(problems, fmt.Errorf("Config.Retention is %v; want 0, or 1ms or more", c.Retention))
	}

	if c.Fingerprint == nil {
		c.Fingerprint = dedup.Request.Fingerprint
	}
	c.Logger = cmp.Or(c.Logger, slog.Default()).With("store", c.Name)

	if err := errors.Join(problems...); err != nil {
		return Config{}, fmt.Errorf("sqldedup: %w", err)
	}
	return c, nil
}
