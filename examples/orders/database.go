package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/examples/orders/sales"
	"github.com/onceward/onceward/producer/outbox"
)

const (
	connectTimeout = 10 * time.Second
	maxConnections = 16
)

// dialect is all that differs between the two databases.
type dialect struct {
	nameType, bodyType, createIndex string
	newStore                        func(context.Context, *sql.DB, sqldedup.Config) (*sqldedup.Store, error)
	newOutbox                       func(context.Context, *sql.DB, outbox.Config) (*outbox.Outbox, error)
}

var (
	sqliteDialect = dialect{"TEXT", "BLOB", "CREATE INDEX IF NOT EXISTS", sqldedup.SQLite, outbox.SQLite}
	// Under MySQL's default collation, 85123A and 85123a would be one sku.
	mysqlDialect = dialect{"VARBINARY(255)", "MEDIUMBLOB", "CREATE INDEX", sqldedup.MySQL, outbox.MySQL}
)

func (d dialect) schema() []string {
	return append(sales.Tables(d.nameType),
		"CREATE TABLE IF NOT EXISTS shop_book (position INTEGER NOT NULL PRIMARY KEY, body "+d.bodyType+" NOT NULL)",
		"CREATE TABLE IF NOT EXISTS shop_settings (name "+d.nameType+" NOT NULL PRIMARY KEY, value "+d.nameType+" NOT NULL)",
	)
}

type database struct {
	dialect
	label  string
	pool   *sql.DB
	own    *sql.Conn       // for setting up; on MySQL it holds this run's lock
	store  *sqldedup.Store // knows orders by their ids
	keys   *sqldedup.Store // knows HTTP requests by their Idempotency-Keys
	outbox *outbox.Outbox
	// topic names the topic and the group. Each database has its own, so that
	// it meets no orders but those of its book, whoever else uses the brokers.
	topic string
}

func openDatabase(ctx context.Context, dir, dsn string, logger *slog.Logger) (d *database, err error) {
	if dsn == "" {
		d, err = openSQLite(filepath.Join(dir, "orders.db"))
	} else if d, err = openMySQL(dsn, logger); err != nil {
		err = fmt.Errorf("--mysql: %w", err)
	}
	if err != nil {
		return nil, err
	}
	err = d.connect(ctx, dsn != "")
	if err == nil {
		err = d.prepare(ctx)
	}
	if err == nil {
		d.store, err = d.newStore(ctx, d.pool, sqldedup.Config{Name: "shop", Logger: logger})
	}
	if err == nil {
		d.keys, err = d.newStore(ctx, d.pool, sqldedup.Config{Name: "api", Logger: logger})
	}
	if err == nil {
		d.outbox, err = d.newOutbox(ctx, d.pool, outbox.Config{LeaseTime: shortLease, Logger: logger})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", d.label, err), d.close())
	}
	return d, nil
}

func openSQLite(file string) (*database, error) {
	file, err := filepath.Abs(file)
	if err != nil {
		return nil, err
	}
	dsn := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(file), "/"),
		RawQuery: "_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)",
	}
	pool, err := sql.Open("sqlite", dsn.String())
	return &database{dialect: sqliteDialect, label: fmt.Sprintf("SQLite file %q", file), pool: pool}, err
}

func openMySQL(dsn string, logger *slog.Logger) (*database, error) {
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	if config.DBName == "" {
		return nil, errors.New("the DSN names no database; end it with /name")
	}
	config.ReadTimeout = cmp.Or(config.ReadTimeout, stallPatience)
	config.WriteTimeout = cmp.Or(config.WriteTimeout, stallPatience)
	config.Logger = slog.NewLogLogger(logger.Handler(), slog.LevelWarn)
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	label := fmt.Sprintf("MySQL database %q at %s", config.DBName, config.Addr)
	return &database{dialect: mysqlDialect, label: label, pool: sql.OpenDB(connector)}, nil
}

func (d *database) connect(ctx context.Context, lock bool) (err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	d.pool.SetMaxOpenConns(maxConnections)
	d.pool.SetMaxIdleConns(maxConnections)
	if d.own, err = d.pool.Conn(ctx); err != nil || !lock {
		return err
	}
	// The wait lets the server notice that an earlier run was killed.
	var locked bool
	err = d.own.QueryRowContext(ctx, "SELECT GET_LOCK(SHA2(CONCAT('shop ', DATABASE()), 256), 5)").Scan(&locked)
	if err == nil && !locked {
		err = errors.New("another run is using it")
	}
	return err
}

func (d *database) prepare(ctx context.Context) (err error) {
	for _, statement := range d.schema() {
		if _, err := d.own.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	d.topic, err = d.setting(ctx, "topic", func() (string, error) {
		var rows int
		err := d.own.QueryRowContext(ctx, "SELECT (SELECT COUNT(*) FROM orders) + (SELECT COUNT(*) FROM customers) + "+
			"(SELECT COUNT(*) FROM stock) + (SELECT COUNT(*) FROM confirmations)").Scan(&rows)
		if err == nil {
			_, err = d.readFigures(ctx) // which fails if their columns are not ours
		}
		if err != nil || rows > 0 {
			return "", errors.Join(errors.New("it has a table orders, customers, stock or confirmations that is not this program's; use an empty database"), err)
		}
		return "sample-shop-" + strings.ToLower(rand.Text()[:10]), nil
	})
	return err
}

// setting returns what the first run on this database chose.
func (d *database) setting(ctx context.Context, name string, choose func() (string, error)) (value string, err error) {
	err = d.own.QueryRowContext(ctx, "SELECT value FROM shop_settings WHERE name = ?", name).Scan(&value)
	if !errors.Is(err, sql.ErrNoRows) {
		return value, err
	}
	if value, err = choose(); err == nil {
		_, err = d.own.ExecContext(ctx, "INSERT INTO shop_settings (name, value) VALUES (?, ?)", name, value)
	}
	return value, err
}

// confirmationTopic names that topic, and the mailer's group.
func (d *database) confirmationTopic() string { return d.topic + "-confirmations" }

func (d *database) exactlyOnce() consumer.Handler { return sales.Book(d.store, d.confirmationTopic()) }

func (d *database) close() error {
	if d.own != nil {
		_ = d.own.Close() // it fails only if a cancelled query has closed it already
	}
	return d.pool.Close()
}
