package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/onceward/onceward/internal/telemetry"
)

const (
	defaultLease        = 5 * time.Second
	shortestLease       = 200 * time.Millisecond
	longestLease        = time.Hour
	defaultPollInterval = 250 * time.Millisecond
)

// Config sets up an Outbox and its relays. No field is required.
type Config struct {
	// ExistingTables makes the Outbox only check its tables, never create them.
	// MySQLSchema and SQLiteSchema give the statements for a migration.
	ExistingTables bool

	// LeaseTime is how long the keys of a relay that has died, or cannot reach the
	// brokers, wait for another. From 200 ms to 1 hour. Default: 5 s.
	LeaseTime time.Duration

	// PollInterval is how often an idle relay looks for rows that other
	// processes wrote. At least 1 ms. Default: 250 ms.
	PollInterval time.Duration

	// Logger is warned of outages, and of topics and keys that are held up.
	// Default: slog.Default().
	Logger *slog.Logger

	// MeterProvider gets the metrics of each running Relay, among them the count
	// and age of unsent rows. Default: none.
	MeterProvider metric.MeterProvider
	// Name tells this outbox's metrics from those of another database's. It has
	// no other effect. Default: "default".
	Name string
}

// filled returns c with its defaults, and every problem with it.
func (c Config) filled() (Config, error) {
	c.LeaseTime = cmp.Or(c.LeaseTime, defaultLease)
	c.PollInterval = cmp.Or(c.PollInterval, defaultPollInterval)
	c.Name = cmp.Or(c.Name, "default")
	c.Logger = cmp.Or(c.Logger, slog.Default())

	var problems []error
	if c.LeaseTime < shortestLease || c.LeaseTime > longestLease {
		problems = append(problems, fmt.Errorf("Config.LeaseTime is %v: it must be from %v to %v", c.LeaseTime, shortestLease, longestLease))
	}
	if c.PollInterval < shortestPause {
		problems = append(problems, fmt.Errorf("Config.PollInterval is %v: it must be at least %v", c.PollInterval, shortestPause))
	}
	return c, errors.Join(problems...)
}

// Outbox is the outbox of one database. It is safe for concurrent use, and
// holds nothing that needs closing.
type Outbox struct {
	config    Config
	db        *database
	telemetry *telemetry.Outbox // nil without a provider
}

// MySQL creates or checks the outbox's tables in db, which must name a database
// and reach the primary of a MySQL or MariaDB server. The caller keeps db and
// closes it.
func MySQL(ctx context.Context, db *sql.DB, config Config) (*Outbox, error) {
	return open(ctx, db, config, mysqlDialect())
}

// SQLite is MySQL for a db that comes from modernc.org/sqlite. Other processes
// may use the file.
func SQLite(ctx context.Context, db *sql.DB, config Config) (*Outbox, error) {
	return open(ctx, db, config, sqliteDialect())
}

func open(ctx context.Context, pool *sql.DB, config Config, d dialect) (*Outbox, error) {
	config, err := config.filled()
	if pool == nil {
		err = errors.Join(errors.New("db is nil"), err)
	}
	if err != nil {
		return nil, fmt.Errorf("outbox: %w", err)
	}
	observed, err := telemetry.NewOutbox(config.MeterProvider, config.Logger, config.Name)
	if err != nil {
		return nil, fmt.Errorf("outbox: %w", err)
	}
	db := &database{dialect: d, pool: pool, turns: make(chan struct{}, d.connections)}
	if err := db.prepare(ctx, config.ExistingTables); err != nil {
		return nil, fmt.Errorf("outbox: %w", err)
	}
	return &Outbox{config: config, db: db, telemetry: observed}, nil
}
