package deduptest

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"sync"

	"github.com/onceward/onceward/internal/sqlrow"
)

// These list the table, name and type of each auto-increment column of the user's.
const (
	mysqlCounters = `SELECT table_name, column_name, data_type FROM information_schema.columns
		WHERE table_schema = DATABASE() AND extra LIKE '%auto_increment%' AND table_name NOT LIKE 'onceward%' ORDER BY table_name`
	sqliteCounters = `SELECT t.name, c.name, 'bigint' FROM sqlite_master t, pragma_table_info(t.name) c
		WHERE t.type = 'table' AND t.sql LIKE '%AUTOINCREMENT%' AND c.pk = 1 AND t.name NOT LIKE 'onceward%' ORDER BY t.name`
)

var digits = regexp.MustCompile(`[1-9][0-9]*`)

// counters keeps auto-increment columns out of a comparison. A rollback on MySQL uses
// up their numbers, as does an upsert that finds its row, so a correct handler gets
// other ones after a fault or in a shared transaction.
//
// Such a number may be anywhere in a state: in a child row, in an event, at a fake.
// So each counter is moved up to numbers that nothing else is likely to hold, and
// those are masked wherever they occur, if their row exists. A number that leaked
// from a transaction that was rolled back thus still shows.
type counters struct {
	note func(string)

	mu      sync.Mutex
	watched map[*sql.DB]bool
	moved   []counter
}

type counter struct {
	db            *sql.DB
	table, column string
	first         int64
}

// firstNumber is where the nth counter of a database starts, or 0 if its type has no room.
func firstNumber(dataType string, n int64) int64 {
	switch dataType {
	case "int", "bigint":
		return 1_873_460_001 + n*10_000
	case "mediumint":
		return 7_346_001 + n*1_000
	case "smallint":
		return 21_731 + n*100
	}
	return 0
}

func (c counter) moveOnMySQL(ctx context.Context) error {
	_, err := c.db.ExecContext(ctx, fmt.Sprintf("ALTER TABLE %s AUTO_INCREMENT = %d", sqlrow.Quote(c.table), c.first))
	return err
}

func (c counter) moveOnSQLite(ctx context.Context) error {
	_, err := c.db.ExecContext(ctx, "DELETE FROM sqlite_sequence WHERE name = ?", c.table)
	if err == nil {
		_, err = c.db.ExecContext(ctx, "INSERT INTO sqlite_sequence VALUES (?, ?)", c.table, c.first-1)
	}
	return err
}

// watch moves the counters of db, unless it has done so already.
func (c *counters) watch(ctx context.Context, db *sql.DB, sqlite bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watched[db] {
		return
	}
	if c.watched == nil {
		c.watched = map[*sql.DB]bool{}
	}
	c.watched[db] = true

	list, move := mysqlCounters, counter.moveOnMySQL
	if sqlite {
		list, move = sqliteCounters, counter.moveOnSQLite
	}
	var found []counter
	err := sqlrow.Each(ctx, db, list, func(rows *sql.Rows) error {
		next, dataType := counter{db: db}, ""
		err := rows.Scan(&next.table, &next.column, &dataType)
		if next.first = firstNumber(dataType, int64(len(found))); next.first > 0 {
			found = append(found, next)
		}
		return err
	})
	for _, next := range found {
		if err == nil {
			err = move(next, ctx)
		}
	}
	if c.moved = append(c.moved, found...); err != nil {
		c.note("gaps in auto-increment columns count as differences, since their counters could not be moved: " + err.Error())
	}
}

// mask replaces in lines each number that a moved counter gave to a row that exists.
func (c *counters) mask(ctx context.Context, lines []string) ([]string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	names := map[string]string{}
	for _, next := range c.moved {
		query := fmt.Sprintf("SELECT %[1]s FROM %s WHERE %[1]s >= %[3]d", sqlrow.Quote(next.column), sqlrow.Quote(next.table), next.first)
		err := sqlrow.Each(ctx, next.db, query, func(rows *sql.Rows) error {
			var number string
			err := rows.Scan(&number)
			names[number] = "<" + next.table + "." + next.column + ">"
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("read the auto-increment column of %q: %w", next.table, err)
		}
	}
	for i, line := range lines {
		lines[i] = digits.ReplaceAllStringFunc(line, func(number string) string { return cmp.Or(names[number], number) })
	}
	return lines, nil
}
