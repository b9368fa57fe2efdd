package sqldedup

import (
	"database/sql"
	"time"

	"github.com/onceward/onceward/internal/sqlrow"
)

// bytesList returns values, which is not empty, as literals with commas between.
func bytesList(values []string) []byte {
	var list []byte
	for _, value := range values {
		list = sqlrow.AppendBytes(append(list, ','), value)
	}
	return list[1:]
}

// millis is how the tables hold a time. The zero time is NULL.
func millis(t time.Time) sql.NullInt64 {
	return sql.NullInt64{Int64: t.UnixMilli(), Valid: !t.IsZero()}
}

func affected(result sql.Result, err error) (int, error) {
	if err != nil {
		return 0, err
	}
	n, err := result.RowsAffected()
	return int(n), err
}
