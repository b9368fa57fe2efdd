package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/internal/history"
	"github.com/onceward/onceward/producer/outbox"
)

const maxConnections = 6

// stores says where a run keeps its effects, and how one process gets there.
type stores struct {
	// Name is that of the MySQL database, and is in every Redis key.
	Name string
	// SQLite is a file, used unless there is a MySQL DSN. Redis is a URL, or empty.
	SQLite, MySQL, Redis string
	// The routes are cables, if set.
	MySQLRoute, RedisRoute string
	Retention              time.Duration
}

func (s stores) openSQL() (*sql.DB, error) {
	if s.MySQL == "" {
		dsn := url.URL{Scheme: "file", Path: s.SQLite, RawQuery: "_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_txlock=immediate"}
		return sql.Open("sqlite", dsn.String())
	}
	config, err := mysql.ParseDSN(s.MySQL)
	if err != nil {
		return nil, fmt.Errorf("--mysql: %w", err)
	}
	if config.DBName = s.Name; s.MySQLRoute != "" {
		config.Net, config.Addr = "tcp", s.MySQLRoute
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, fmt.Errorf("--mysql: %w", err)
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	return db, nil
}

func (s stores) openRedis() (*redis.Client, error) {
	options, err := redis.ParseURL(s.Redis)
	if err != nil {
		if quoted, ok := errors.AsType[*url.Error](err); ok {
			err = quoted.Err // without the password
		}
		return nil, fmt.Errorf("--redis: %w", err)
	}
	if s.RedisRoute != "" {
		options.Network, options.Addr = "tcp", s.RedisRoute
	}
	return redis.NewClient(options), nil
}

func (s stores) store(ctx context.Context, db *sql.DB) (*sqldedup.Store, error) {
	config := sqldedup.Config{Name: string(billing), Retention: s.Retention}
	if s.MySQL == "" {
		return sqldedup.SQLite(ctx, db, config)
	}
	return sqldedup.MySQL(ctx, db, config)
}

func (s stores) outbox(ctx context.Context, db *sql.DB) (*outbox.Outbox, error) {
	if s.MySQL == "" {
		return outbox.SQLite(ctx, db, outbox.Config{LeaseTime: lease})
	}
	return outbox.MySQL(ctx, db, outbox.Config{LeaseTime: lease})
}

func (s stores) guard(ctx context.Context, client *redis.Client) (*redisdedup.Guard, error) {
	return redisdedup.New(ctx, client, redisdedup.Config{Name: s.Name, LeaseTime: lease, Retention: s.Retention})
}

// ledgers is the stores as the run itself reaches them, past all cables.
type ledgers struct {
	stores
	server *sql.DB // MySQL, once the database exists
	db     *sql.DB
	store  *sqldedup.Store
	box    *outbox.Outbox
	redis  *redis.Client
	guard  *redisdedup.Guard
}

// create leaves it to remove to undo its work, even after an error.
func (l *ledgers) create(ctx context.Context, o options, dir string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	l.stores = stores{Name: "onceward_torture_" + strings.ToLower(rand.Text()[:12]), SQLite: filepath.Join(dir, "shop.db"), MySQL: o.mysql, Redis: o.redis}
	table := "CREATE TABLE effects (seq INTEGER PRIMARY KEY, id TEXT NOT NULL)"
	if l.MySQL != "" {
		table = "CREATE TABLE effects (seq BIGINT AUTO_INCREMENT PRIMARY KEY, id VARBINARY(255) NOT NULL)"
		server, err := stores{MySQL: l.MySQL}.openSQL()
		if err != nil {
			return err
		}
		if _, err := server.ExecContext(ctx, "CREATE DATABASE "+l.Name); err != nil {
			return errors.Join(fmt.Errorf("--mysql: %w", err), server.Close())
		}
		l.server = server
	}
	if l.db, err = l.openSQL(); err != nil {
		return err
	}
	if _, err = l.db.ExecContext(ctx, table); err != nil {
		return err
	}
	if l.store, err = l.stores.store(ctx, l.db); err != nil {
		return err
	}
	if l.box, err = l.outbox(ctx, l.db); err != nil || l.Redis == "" {
		return err
	}
	if l.redis, err = l.openRedis(); err != nil {
		return err
	}
	if l.guard, err = l.stores.guard(ctx, l.redis); err != nil {
		return fmt.Errorf("--redis: %w", err)
	}
	return nil
}

// glance looks for a repeat among the latest effects, so that a run need not go
// on once its verdict is sure.
func (l *ledgers) glance(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var order string
	err := l.db.QueryRowContext(ctx, "SELECT id FROM effects WHERE seq > (SELECT MAX(seq) FROM effects) - 10000 GROUP BY id HAVING COUNT(*) > 1 LIMIT 1").Scan(&order)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil
	case err != nil:
		return fmt.Errorf("read the effects: %w", err)
	}
	return fmt.Errorf("%s: %q has more than one effect in %q", history.RepeatedEffect, order, billing)
}

func (l *ledgers) remove() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var problems []error
	if l.db != nil {
		problems = append(problems, l.db.Close())
	}
	if l.server != nil {
		_, err := l.server.ExecContext(ctx, "DROP DATABASE "+l.Name)
		problems = append(problems, err, l.server.Close())
	}
	if l.guard != nil {
		problems = append(problems, l.removeKeys(ctx))
	}
	if l.redis != nil {
		problems = append(problems, l.redis.Close())
	}
	if err := errors.Join(problems...); err != nil {
		return fmt.Errorf("remove the database and keys named %s: %w", l.Name, err)
	}
	return nil
}

func (l *ledgers) removeKeys(ctx context.Context) error {
	for cursor := uint64(0); ; {
		found, next, err := l.redis.Scan(ctx, cursor, "*{"+l.Name+"}*", 5000).Result()
		if err == nil && len(found) > 0 {
			err = l.redis.Unlink(ctx, found...).Err()
		}
		if cursor = next; err != nil || cursor == 0 {
			return err
		}
	}
}
