// Package sqlrow writes and reads the rows of Onceward's own tables, in the
// same way on MySQL and SQLite and without linking either driver.
package sqlrow

import (
	"context"
	"database/sql"
	"encoding/hex"
	"errors"
	"reflect"
	"strconv"
	"strings"
)

// AppendBytes appends b as a hexadecimal literal. Those mean the same in every
// database, character set and SQL mode, and save the round trip of preparing
// a statement whose text changes with the number of rows.
func AppendBytes[B string | []byte](query []byte, b B) []byte {
	query = append(query, "x'"...)
	query = hex.AppendEncode(query, []byte(b))
	return append(query, '\'')
}

// AppendNullable appends a comma and b, which is NULL if it is nil.
func AppendNullable(query, b []byte) []byte {
	if b == nil {
		return append(query, ",NULL"...)
	}
	return AppendBytes(append(query, ','), b)
}

// AppendInt appends a comma and n.
func AppendInt(query []byte, n int64) []byte {
	return strconv.AppendInt(append(query, ','), n, 10)
}

// Quote makes name one identifier. Backticks mean that in every SQL mode of
// MySQL, and SQLite never takes them for a string, as it may double quotes.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Querier is a *sql.DB, *sql.Conn or *sql.Tx.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// ErrEnough ends the reading without an error, if the function given to Each returns it.
var ErrEnough = errors.New("enough rows")

// Each runs query and calls scan on each of its rows.
func Each(ctx context.Context, db Querier, query string, scan func(*sql.Rows) error, args ...any) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := scan(rows); errors.Is(err, ErrEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return rows.Err()
}

// SQLiteCode returns the primary result code in err, or 0. The type's name keeps
// a user's own error with a Code method from passing for the driver's.
func SQLiteCode(err error) int {
	var coded interface{ Code() int }
	if errors.As(err, &coded) && reflect.TypeOf(coded).String() == "*sqlite.Error" {
		return coded.Code() & 0xff
	}
	return 0
}

// SQLiteBusy reports whether err came from meeting another connection's lock.
func SQLiteBusy(err error) bool {
	const busy, locked = 5, 6
	code := SQLiteCode(err)
	return code == busy || code == locked
}
