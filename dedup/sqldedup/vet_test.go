package sqldedup

import (
	"errors"
	"testing"
)

func TestVetLetsOrdinaryStatementsThrough(t *testing.T) {
	for _, query := range []string{
		"insert into orders values (?)",
		"-- name: CreateOrder :exec\nINSERT INTO orders VALUES (?);\n",
		"/* drop; create */ # commit;\n (SELECT 1) UNION (SELECT 2)",
		`UPDATE t SET note = 'a; commit', other = "b\"; drop", ` + "`c;alter` = 'it''s; over'",
		"WITH recent AS (SELECT 1) SELECT * FROM recent; DELETE FROM t",
		"SAVEPOINT sp1", "ROLLBACK TO SAVEPOINT sp1", "RELEASE SAVEPOINT sp1",
		"CREATE TEMPORARY TABLE lines (n INT)", "SET @total = 5", "",
		"SET STATEMENT max_statement_time = 1 FOR SELECT 1 FOR UPDATE",
	} {
		if err := vetMySQL(query, false); err != nil {
			t.Errorf("%q: %v", query, err)
		}
	}
}

func TestVetRefusesWhatCouldCommit(t *testing.T) {
	for _, query := range []string{
		"commit", " /* why */ COMMIT", "/*!80000 COMMIT */", "BEGIN", "START TRANSACTION", "ROLLBACK",
		"CREATE TABLE t (n INT)", "DROP TABLE t", "ALTER TABLE t ADD n INT", "TRUNCATE t", "LOCK TABLES t WRITE",
		"ANALYZE TABLE t", "SET @@session.AutoCommit = 1", "EXECUTE prepared", "CALL settle()",
		"UPDATE t SET note = 'a;b'; COMMIT", "SELECT 1--1; COMMIT",
		"/*M! COMMIT */", "/*M!100100 COMMIT */", "SET STATEMENT lock_wait_timeout = 1 FOR TRUNCATE t",
	} {
		if err := vetMySQL(query, false); !errors.Is(err, ErrStatementRefused) {
			t.Errorf("%q: got %v", query, err)
		}
	}
}
