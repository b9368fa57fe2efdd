package main

import (
	"context"
	"database/sql"
	"errors"
	"strings"
)

// An INSERT ends at whichever of these limits it reaches first.
const (
	statementRows  = 200
	statementBytes = 1 << 20
)

// executor is a *sqldedup.Tx or a *sql.Tx.
type executor interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// row is a row of any of the shop's tables, which all have two columns.
type row[K, V any] struct {
	key   K
	value V
}

// insert writes rows in their order, many to a statement.
func insert[K, V any](ctx context.Context, tx executor, into string, rows []row[K, V], ending string) error {
	var args []any
	size := 0
	for i, r := range rows {
		args = append(args, r.key, r.value)
		if body, ok := args[len(args)-1].([]byte); ok {
			size += len(body)
		}
		if n := len(args) / 2; n == statementRows || size >= statementBytes || i == len(rows)-1 {
			query := "INSERT INTO " + into + " VALUES (?, ?)" + strings.Repeat(", (?, ?)", n-1) + " " + ending
			if _, err := tx.ExecContext(ctx, query, args...); err != nil {
				return err
			}
			args, size = nil, 0
		}
	}
	return nil
}

// scan calls each for every row of a query of two columns.
func scan[K, V any](ctx context.Context, conn *sql.Conn, query string, each func(K, V) error) error {
	rows, err := conn.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	for err == nil && rows.Next() {
		var r row[K, V]
		if err = rows.Scan(&r.key, &r.value); err == nil {
			err = each(r.key, r.value)
		}
	}
	return errors.Join(err, rows.Err(), rows.Close())
}

func transact(ctx context.Context, conn *sql.Conn, work func(*sql.Tx) error) error {
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // err says more
		return err
	}
	return tx.Commit()
}
