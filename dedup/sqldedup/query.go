package sqldedup

import (
	"context"
	"database/sql"
	"encoding/hex"
	"errors"
	"strconv"
	"time"
)

// appendBytes appends b as a hexadecimal literal. Those mean the same in every
// database, character set and SQL mode, and save the round trip of preparing
// a statement whose text changes with the number of messages.
func appendBytes[B string | []byte](query []byte, b B) []byte {
	query = append(query, "x'"...)
	query = hex.AppendEncode(query, []byte(b))
	return append(query, '\'')
}

// bytesList returns values, which is not empty, as literals with commas between.
func bytesList(values []string) []byte {
	var list []byte
	for _, value := range values {
		list = appendBytes(append(list, ','), value)
	}
	return list[1:]
}

// appendInt appends a comma and n.
func appendInt(query []byte, n int64) []byte {
	return strconv.AppendInt(append(query, ','), n, 10)
}

// millis is how the tables hold a time. The zero time is NULL.
func millis(t time.Time) sql.NullInt64 {
	return sql.NullInt64{Int64: t.UnixMilli(), Valid: !t.IsZero()}
}

// querier is a *sql.DB, *sql.Conn or *sql.Tx.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// errEnough, from the function given to eachRow, ends the reading without an error.
var errEnough = errors.New("enough rows")

func eachRow(ctx context.Context, db querier, query string, scan func(*sql.Rows) error, args ...any) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := scan(rows); errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return rows.Err()
}

func affected(result sql.Result, err error) (int, error) {
	if err != nil {
		return 0, err
	}
	n, err := result.RowsAffected()
	return int(n), err
}
