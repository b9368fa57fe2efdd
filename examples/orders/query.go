package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

const (
	namesPerQuery     = 500
	mysqlIndexIsThere = 1061
)

// querier is a pool or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// scan calls each for every row of a query of two columns.
func scan[K, V, A any](ctx context.Context, q querier, query string, each func(K, V) error, args []A) error {
	values := make([]any, len(args))
	for i, arg := range args {
		values[i] = arg
	}
	rows, err := q.QueryContext(ctx, query, values...)
	if err != nil {
		return err
	}
	for err == nil && rows.Next() {
		var key K
		var value V
		if err = rows.Scan(&key, &value); err == nil {
			err = each(key, value)
		}
	}
	return errors.Join(err, rows.Err(), rows.Close())
}

// source is a table, read as a name and a number in each row.
type source struct{ table, name, number string }

var (
	orderRows        = source{"orders", "id", "total_cents"}
	customerRows     = source{"customers", "id", "balance_cents"}
	stockRows        = source{"stock", "sku", "sold"}
	confirmationRows = source{"confirmations", "order_id", "1"}
)

// readAll calls keep for every row.
func (s source) readAll(ctx context.Context, q querier, keep func(string, int64)) error {
	return s.read(ctx, q, "", nil, keep)
}

// lookUp calls keep for every row that has one of these names.
func (s source) lookUp(ctx context.Context, q querier, names []string, keep func(string, int64)) error {
	for some := range slices.Chunk(names, namesPerQuery) {
		if err := s.read(ctx, q, " WHERE "+s.name+" IN (?"+strings.Repeat(", ?", len(some)-1)+")", some, keep); err != nil {
			return err
		}
	}
	return nil
}

func (s source) read(ctx context.Context, q querier, where string, args []string, keep func(string, int64)) error {
	query := "SELECT " + s.name + ", " + s.number + " FROM " + s.table
	if err := scan(ctx, q, query+where, func(name string, n int64) error { keep(name, n); return nil }, args); err != nil {
		return fmt.Errorf("%s: %w", query, err)
	}
	return nil
}

// addIndexes lets lookUp find an order without reading the others. They are not unique, so they stop nothing.
func (d *database) addIndexes(ctx context.Context) error {
	for _, s := range []source{orderRows, confirmationRows} {
		_, err := d.own.ExecContext(ctx, fmt.Sprintf("%[1]s %[2]s_by_order ON %[2]s (%[3]s)", d.createIndex, s.table, s.name))
		if refusal, ok := errors.AsType[*mysql.MySQLError](err); err != nil && (!ok || refusal.Number != mysqlIndexIsThere) {
			return err
		}
	}
	return nil
}
