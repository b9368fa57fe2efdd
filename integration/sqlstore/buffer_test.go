package sqlstore_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/mysqltest"
	contract "github.com/onceward/onceward/internal/sqlcontract"
)

// sessionCount returns a status variable of the one connection in f's pool.
func sessionCount(t *testing.T, f *contract.Fixture, name string) (n int) {
	contract.Must(t, f.DB.QueryRow("SHOW SESSION STATUS LIKE '"+name+"'").Scan(new(string), &n))
	return n
}

func sell(_ context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
	contract.Buffer(tx, m.ID())
	tx.Add(sold(), 1, 2)
	tx.Add(sold(), 1, 1)
	return nil
}

func TestBufferedWritesOfARunAreOneStatementForEachTable(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f := withStock(contract.New(t, oneConnection(database(server, nil))))
		inserts, updates := sessionCount(t, f, "Com_insert"), sessionCount(t, f, "Handler_update")
		contract.Deliver(t, f.Store.Handler(sell), contract.Messages("a1 a2 b1 c1 d1"))
		contract.Equal(t, "statements for claims, effects and stock", sessionCount(t, f, "Com_insert")-inserts, 3)
		contract.Equal(t, "rows updated", sessionCount(t, f, "Handler_update")-updates, 2)
		contract.Equal(t, "stock", f.Rows("SELECT sold FROM stock"), []string{"5", "5"})
	})
}

func TestRowsUnderForeignKeysAreStillMerged(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f := contract.New(t, oneConnection(database(server, nil)))
		f.Exec("CREATE TABLE goods (k INT PRIMARY KEY, n BIGINT, barcode INT UNIQUE)")
		f.Exec("INSERT INTO goods (k) VALUES (1)")
		f.Exec("CREATE TABLE orders (id VARCHAR(9) PRIMARY KEY)")
		f.Exec("CREATE TABLE items (id VARCHAR(9), k INT, FOREIGN KEY (id) REFERENCES orders (id), FOREIGN KEY (k) REFERENCES goods (k))")
		inserts := sessionCount(t, f, "Com_insert")
		contract.Deliver(t, f.Store.Handler(func(_ context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			tx.Insert(sqldedup.Table{Name: "orders", Columns: []string{"id"}}, m.ID())
			tx.Insert(sqldedup.Table{Name: "items", Columns: []string{"id", "k"}}, m.ID(), 1)
			tx.Add(contract.CounterIn("goods"), 1, 1)
			return nil
		}), contract.Messages("a1 a2 b1 c1 d1"))
		contract.Equal(t, "statements for claims and three tables", sessionCount(t, f, "Com_insert")-inserts, 4)
	})
}

func TestTriggerThatTheUserCannotSeeStillSeesEveryAmount(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		var config *mysql.Config
		f := withStock(contract.New(t, database(server, func(c *mysql.Config) { config = c.Clone() })))
		f.Exec("CREATE TRIGGER watch AFTER UPDATE ON stock FOR EACH ROW INSERT INTO effects (id) VALUES (NEW.sold)")
		config = mysqltest.User(t, config, "SELECT, INSERT, UPDATE, DELETE")

		deliver := func(list string, vouch bool) (warned bool) {
			var log bytes.Buffer
			store, err := sqldedup.MySQL(t.Context(), mysqltest.Open(t, config),
				sqldedup.Config{Name: "billing", NoHiddenTriggers: vouch, Logger: slog.New(slog.NewTextHandler(&log, nil))})
			contract.Must(t, err)
			contract.Deliver(t, store.Handler(sell), contract.Messages(list))
			return strings.Contains(log.String(), "grant it TRIGGER")
		}
		contract.Equal(t, "warned", deliver("a1 a2", false), true)
		f.WantEffects("a1 1 1 a2 2 2")
		contract.Equal(t, "warned despite the Config", deliver("a3", true), false)

		role := "r" + rand.Text()
		f.Exec("CREATE ROLE " + role)
		defer f.Exec("DROP ROLE " + role)
		f.Exec(fmt.Sprintf("GRANT TRIGGER ON %s.* TO %s", config.DBName, role))
		f.Exec(fmt.Sprintf("GRANT %s TO %s", role, config.User))
		contract.Equal(t, "warned while the role is not active", deliver("a4", false), true)
		preposition := map[mysqltest.Server]string{mysqltest.MySQL: "TO", mysqltest.MariaDB: "FOR"}[server]
		f.Exec(fmt.Sprintf("SET DEFAULT ROLE %s %s %s", role, preposition, config.User))
		f.Exec("DELETE FROM effects")
		contract.Equal(t, "warned despite the role", deliver("a5 a6", false), false)
		f.WantEffects("a5 5 5 a6 6 6")

		f.Exec(fmt.Sprintf("REVOKE %s FROM %s", role, config.User))
		f.Exec(fmt.Sprintf("GRANT TRIGGER ON %s.* TO %s", config.DBName, config.User))
		contract.Equal(t, "warned despite the grant", deliver("a7", false), false)
	})
}

// A handler would take the error for a refusal, and reject a good order.
func TestLockTimeOutInASavepointIsNotTheHandlersToJudge(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f := withStock(contract.New(t, database(server, func(c *mysql.Config) {
			c.Params = map[string]string{"innodb_lock_wait_timeout": "1"}
		})))
		rival, err := f.DB.BeginTx(t.Context(), nil)
		contract.Must(t, err)
		_, err = rival.Exec("UPDATE stock SET sold = 7 WHERE sku = 1")
		contract.Must(t, err)
		contract.Deliver(t, f.Store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			if err := tx.Savepoint(ctx, func() error { return sell(ctx, tx, m) }); err != nil {
				contract.WantError(t, err, &mysql.MySQLError{Number: 1205})
				contract.Must(t, rival.Commit())
				contract.Buffer(tx, "rejected")
			}
			return nil
		}), contract.Messages("a1"))
		f.WantEffects("a1")
		contract.Equal(t, "stock", f.Rows("SELECT sold FROM stock ORDER BY sku"), []string{"8", "1"})
	})
}

func TestLookingAtATableFixesNoSnapshot(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		f := withStock(contract.New(t, atLevel(sql.LevelRepeatableRead, database(server, nil))))
		var seen, latest int
		contract.Must(t, f.Transact(func(ctx context.Context, tx *sqldedup.Tx) error {
			contract.Buffer(tx, "buffered")
			contract.Must(t, contract.Write(ctx, tx, "direct"))
			latest++
			f.Exec("UPDATE stock SET sold = ? WHERE sku = 1", latest)
			return tx.QueryRowContext(ctx, "SELECT sold FROM stock WHERE sku = 1").Scan(&seen)
		}))
		contract.Equal(t, "what the handler read", seen, latest)
		f.WantEffects("buffered direct")
	})
}
