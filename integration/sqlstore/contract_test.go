// Package sqlstore_test runs sqldedup on real MySQL and MariaDB servers.
package sqlstore_test

import (
	"database/sql"
	"testing"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/goleak"

	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/mysqltest"
	contract "github.com/onceward/onceward/internal/sqlcontract"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// database returns server with the settings of a plain DSN, changed by adjust if that is not nil.
func database(server mysqltest.Server, adjust func(*mysql.Config)) contract.Database {
	return contract.Database{
		Open:     func(t testing.TB) *sql.DB { return open(t, server.Config(t), adjust) },
		NewStore: sqldedup.MySQL,
		Schema:   sqldedup.MySQLSchema(),
		Serial:   "BIGINT AUTO_INCREMENT PRIMARY KEY",
		Unsigned: "BIGINT UNSIGNED",
		Exact:    "VARBINARY(64)",
		NoCase:   "utf8mb4_general_ci",
		OrAdd:    " ON DUPLICATE KEY UPDATE n = n + VALUES(n)",
	}
}

func open(t testing.TB, config *mysql.Config, adjust func(*mysql.Config)) *sql.DB {
	config = config.Clone()
	config.Logger = &mysql.NopLogger{}
	if adjust != nil {
		adjust(config)
	}
	return mysqltest.Open(t, config)
}

// reused is database for subtests of t that take turns. Emptying tables is far faster than creating them.
func reused(t *testing.T, server mysqltest.Server, adjust func(*mysql.Config)) contract.Database {
	d, config := database(server, adjust), server.Config(t)
	cleaner := open(t, config, func(c *mysql.Config) {
		c.MultiStatements, c.Params = true, map[string]string{"foreign_key_checks": "0"}
	})
	d.Reuse = func(t testing.TB) *sql.DB {
		var script string
		contract.Must(t, cleaner.QueryRow(`SELECT COALESCE(GROUP_CONCAT(
				IF(table_name LIKE 'onceward%' OR table_name = 'effects', 'DELETE FROM ', 'DROP TABLE '),
				?, REPLACE(table_name, ?, REPEAT(?, 2)), ? SEPARATOR ';'), 'DO 0')
			FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name <> 'onceward_format'`,
			"`", "`", "`", "`").Scan(&script))
		_, err := cleaner.Exec(script)
		contract.Must(t, err)
		return open(t, config, adjust)
	}
	return d
}

func atLevel(level sql.IsolationLevel, d contract.Database) contract.Database {
	d.Isolation = level
	return d
}

func oneConnection(d contract.Database) contract.Database {
	for _, way := range []*func(testing.TB) *sql.DB{&d.Open, &d.Reuse} {
		if open := *way; open != nil {
			*way = func(t testing.TB) *sql.DB {
				db := open(t)
				db.SetMaxOpenConns(1)
				return db
			}
		}
	}
	return d
}

// onEach runs test on both servers at once, and alongside other tests.
func onEach(t *testing.T, test func(*testing.T, mysqltest.Server)) {
	t.Parallel()
	mysqltest.Each(t, func(t *testing.T, server mysqltest.Server) {
		t.Parallel()
		test(t, server)
	})
}

func unusualOptions(server mysqltest.Server) func(*mysql.Config) {
	return func(c *mysql.Config) {
		c.ClientFoundRows, c.InterpolateParams, c.MultiStatements, c.ParseTime = true, true, true, true
		c.Params = map[string]string{
			server.IsolationVariable(): "'READ-COMMITTED'", "sql_mode": "'ANSI,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES'",
		}
	}
}

func TestContract(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		for name, d := range map[string]contract.Database{
			"PlainDSN":                       reused(t, server, nil),
			"RepeatableRead":                 atLevel(sql.LevelRepeatableRead, reused(t, server, nil)),
			"Serializable":                   atLevel(sql.LevelSerializable, reused(t, server, nil)),
			"OneConnection":                  oneConnection(reused(t, server, nil)),
			"ClientFoundRowsAndOtherOptions": reused(t, server, unusualOptions(server)),
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				contract.Run(t, d)
			})
		}
	})
}

func TestWithConsumers(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) { contract.RunWithConsumers(t, reused(t, server, nil)) })
}

func BenchmarkMySQL(b *testing.B) { contract.Bench(b, database(mysqltest.MySQL, nil)) }

func BenchmarkMariaDB(b *testing.B) { contract.Bench(b, database(mysqltest.MariaDB, nil)) }
