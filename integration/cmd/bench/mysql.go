package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"

	"github.com/go-sql-driver/mysql"
)

// idleConns is what the store's documentation asks of a pool.
const idleConns = 256

// database belongs to one side of one row.
type database struct {
	*sql.DB
	config *mysql.Config
}

// newDatabase starts MySQL if need be. It syncs each commit, and its binary log,
// as by default. It has the memory that a real server would, and room for the peer's workers.
func (r *rig) newDatabase(ctx context.Context, schema ...string) (d database, err error) {
	if r.mysql == nil {
		r.mysql, err = r.serve(ctx, "mysql", func(dsn string) error { return execOnce(ctx, dsn, "DO 1") },
			"--innodb-buffer-pool-size=3G", "--innodb-redo-log-capacity=1G", "--performance-schema=OFF",
			"--max-connections=1000", "--max-prepared-stmt-count=1000000")
		if err != nil {
			return d, err
		}
	}
	if d.config, err = mysql.ParseDSN(r.mysql.dsn); err != nil {
		return d, err
	}
	d.config.DBName = "bench_" + rand.Text()
	if err := execOnce(ctx, r.mysql.dsn, "CREATE DATABASE "+d.config.DBName); err != nil {
		return d, err
	}
	if d.DB, err = sql.Open("mysql", d.config.FormatDSN()); err != nil {
		return d, err
	}
	r.afterRow(d.Close)
	d.SetMaxIdleConns(idleConns)
	return d, d.run(ctx, schema...)
}

func (r *rig) stopMySQL() (err error) {
	if r.mysql != nil {
		err, r.mysql = r.mysql.stop(), nil
	}
	return err
}

func execOnce(ctx context.Context, dsn, statement string) error {
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statement)
	return errors.Join(err, db.Close())
}

func (d database) run(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := d.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%.60s: %w", statement, err)
		}
	}
	return nil
}

// inTransaction reads committed, as the store does.
func (d database) inTransaction(ctx context.Context, f func(*sql.Tx) error) error {
	tx, err := d.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// tally is what a query of a name and a number returns. A missing name counts as 0.
type tally map[string]int64

func (want tally) check(got tally) error {
	for _, names := range []tally{want, got} {
		for name := range names {
			if got[name] != want[name] {
				return fmt.Errorf("%w: %q has %d, not %d", errWrongWork, name, got[name], want[name])
			}
		}
	}
	return nil
}

// check fails unless each query returns its tally.
func (d database) check(ctx context.Context, want map[string]tally) error {
	for query, tally := range want {
		got, err := d.tally(ctx, query)
		if err == nil {
			err = tally.check(got)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", query, err)
		}
	}
	return nil
}

func (d database) tally(ctx context.Context, query string) (tally, error) {
	rows, err := d.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	got := tally{}
	for rows.Next() {
		var (
			name string
			n    int64
		)
		if err := rows.Scan(&name, &n); err != nil {
			return nil, err
		}
		got[name] += n
	}
	return got, rows.Err()
}
