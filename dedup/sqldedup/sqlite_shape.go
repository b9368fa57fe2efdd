package sqldedup

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"strings"

	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	sqliteObjects = `SELECT type, COALESCE(sql, '') FROM (SELECT * FROM sqlite_schema UNION ALL SELECT * FROM sqlite_temp_schema)
		WHERE tbl_name = ? COLLATE NOCASE`
	// A primary key of integers may be the row id, which fills itself in.
	sqliteColumns = `SELECT name, upper(type), "notnull" AND dflt_value IS NULL AND NOT (pk AND upper(type) = 'INTEGER'), hidden > 1
		FROM pragma_table_xinfo(?)`
	// The row id has no index of its own. A partial index is no key of the whole table.
	sqliteKeys = `SELECT '' AS key, 1 AS is_primary, name, pk AS place FROM pragma_table_info(?1) WHERE pk
		UNION ALL SELECT l.name, 0, COALESCE(i.name, ''), i.seqno FROM pragma_index_list(?1) l, pragma_index_info(l.name) i
		WHERE l."unique" AND NOT l.partial AND l.origin <> 'pk' ORDER BY key, place`
	// A key that names no columns of its parent refers to the primary key.
	sqliteForeignKeys = `SELECT f.id, f."table", f."from",
			COALESCE(f."to", (SELECT name FROM pragma_table_info(f."table") WHERE pk = f.seq + 1), '')
		FROM pragma_foreign_key_list(?) f ORDER BY f.id, f.seq`
)

func inspectSQLite(ctx context.Context, db sqlrow.Querier, table string) (*shape, error) {
	s := &shape{columns: make(map[string]column)}
	err := sqlrow.Each(ctx, db, sqliteObjects, func(rows *sql.Rows) error {
		var kind, definition string
		err := rows.Scan(&kind, &definition)
		s.triggers = s.triggers || kind == "trigger"
		s.checks = s.checks || kind == "table" && checkWord.MatchString(definition)
		return err
	}, table)
	if err != nil {
		return nil, err
	}
	err = sqlrow.Each(ctx, db, sqliteColumns, func(rows *sql.Rows) error {
		// A column of any type keeps a blob as it is. An upsert names the one key that may match.
		c := column{bytes: math.MaxInt, loose: true, distinct: true}
		var name string
		err := rows.Scan(&name, &c.kind, &c.required, &c.generated)
		if strings.Contains(c.kind, "INT") {
			c.sumLimit = math.MaxInt64
		}
		s.columns[strings.ToLower(name)] = c
		return err
	}, table)
	if err != nil {
		return nil, err
	}
	if len(s.columns) == 0 {
		return nil, errors.New("no such table")
	}
	if s.foreign, err = readForeignKeys(ctx, db, sqliteForeignKeys, table); err != nil {
		return nil, err
	}
	return s, s.readKeys(ctx, db, "SELECT key, is_primary, name FROM ("+sqliteKeys+")", table)
}

// sqliteAdd assigns column its sum with amount. Where integers overflow, SQLite
// would go on in floating point; abs of the least integer is its way to fail instead.
func sqliteAdd(column, amount string) string {
	total := "COALESCE(" + column + ", 0) + " + amount
	return column + " = CASE WHEN typeof(" + total + ") = 'real' AND typeof(" + column + ") = 'integer' " +
		"THEN abs(-9223372036854775807 - 1) ELSE " + total + " END"
}
