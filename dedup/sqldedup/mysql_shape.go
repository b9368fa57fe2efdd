package sqldedup

import (
	"context"
	"database/sql"
	"math"
	"strings"

	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	mysqlTable = `SELECT COALESCE(engine, '') FROM information_schema.tables
		WHERE table_schema = DATABASE() AND table_name = ?`
	mysqlTriggers = `SELECT 1 FROM information_schema.triggers
		WHERE event_object_schema = DATABASE() AND event_object_table = ?`
	mysqlColumns = `SELECT column_name, data_type, column_type, COALESCE(character_octet_length, 0),
			COALESCE(numeric_precision - numeric_scale, 0), COALESCE(collation_name, ''),
			is_nullable = 'NO' AND column_default IS NULL, is_nullable = 'YES' AND COALESCE(column_default, 'NULL') = 'NULL',
			COALESCE(extra, '')
		FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ?`
	// A key on the start of a column, or on an expression, is no key on that column.
	mysqlKeys = `SELECT index_name, index_name = 'PRIMARY', IF(sub_part IS NULL, COALESCE(column_name, ''), '')
		FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = ? AND non_unique = 0
		ORDER BY index_name, seq_in_index`
	mysqlForeignKeys = `SELECT constraint_name, referenced_table_name, column_name, referenced_column_name
		FROM information_schema.key_column_usage WHERE table_schema = DATABASE() AND table_name = ?
			AND referenced_table_schema = table_schema ORDER BY constraint_name, ordinal_position`
)

// inspectMySQL describes table. If blind is true, it may have triggers that the server hides.
func inspectMySQL(ctx context.Context, db sqlrow.Querier, table string, blind bool) (*shape, error) {
	// A view or a temporary table has no engine here, and anything may lie behind it.
	s := &shape{columns: make(map[string]column), triggers: true}
	err := sqlrow.Each(ctx, db, mysqlTable, func(rows *sql.Rows) error {
		err := rows.Scan(&s.engine)
		s.triggers = blind || s.engine == ""
		if strings.EqualFold(s.engine, "InnoDB") {
			s.engine = ""
		}
		return err
	}, table)
	if err != nil {
		return nil, err
	}
	err = sqlrow.Each(ctx, db, mysqlTriggers, func(*sql.Rows) error {
		s.triggers = true
		return nil
	}, table)
	if err != nil {
		return nil, err
	}
	if err := sqlrow.Each(ctx, db, mysqlColumns, s.scanMySQLColumn, table); err != nil {
		return nil, err
	}
	// Unlike the lists of constraints, this is the same on both servers and for every user.
	if !s.triggers || len(s.columns) == 0 {
		err = sqlrow.Each(ctx, db, "SHOW CREATE TABLE "+sqlrow.Quote(table), func(rows *sql.Rows) error {
			var definition string
			err := rows.Scan(new(string), &definition)
			s.checks = checkWord.MatchString(definition)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if s.foreign, err = readForeignKeys(ctx, db, mysqlForeignKeys, table); err != nil {
		return nil, err
	}
	return s, s.readKeys(ctx, db, mysqlKeys, table)
}

func (s *shape) scanMySQLColumn(rows *sql.Rows) error {
	var (
		c                            column
		name, base, collation, extra string
		length, digits               int
	)
	if err := rows.Scan(&name, &base, &c.kind, &length, &digits, &collation, &c.required, &c.distinct, &extra); err != nil {
		return err
	}
	extra = strings.ToLower(extra)
	serial := strings.Contains(extra, "auto_increment")
	c.generated = strings.Contains(extra, " generated")
	c.required, c.distinct = c.required && !serial, c.distinct && !c.generated || serial
	c.loose = collation != "" && !strings.HasSuffix(collation, "_bin")
	switch base {
	case "varbinary":
		c.bytes = length
	case "tinyint":
		c.sumLimit = math.MaxInt8
	case "smallint":
		c.sumLimit = math.MaxInt16
	case "mediumint":
		c.sumLimit = 1<<23 - 1
	case "int":
		c.sumLimit = math.MaxInt32
	case "bigint":
		c.sumLimit = math.MaxInt64
	case "decimal":
		c.sumLimit = int64(math.Pow10(min(digits, 18))) - 1
	}
	if strings.Contains(c.kind, "unsigned") {
		c.sumLimit = 0
	}
	s.columns[strings.ToLower(name)] = c
	return nil
}
