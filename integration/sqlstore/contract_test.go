// Package sqlstore_test runs sqldedup on a real MySQL server.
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

// database returns MySQL with the settings of a plain DSN, changed by adjust if that is not nil.
func database(adjust func(*mysql.Config)) contract.Database {
	return contract.Database{
		Open: func(t testing.TB) *sql.DB {
			config := mysqltest.Config(t)
			config.Logger = &mysql.NopLogger{}
			if adjust != nil {
				adjust(config)
			}
			return mysqltest.Open(t, config)
		},
		NewStore: sqldedup.MySQL,
		Schema:   sqldedup.MySQLSchema(),
		Serial:   "BIGINT AUTO_INCREMENT PRIMARY KEY",
	}
}

func atLevel(level sql.IsolationLevel, d contract.Database) contract.Database {
	d.Isolation = level
	return d
}

func oneConnection(d contract.Database) contract.Database {
	open := d.Open
	d.Open = func(t testing.TB) *sql.DB {
		db := open(t)
		db.SetMaxOpenConns(1)
		return db
	}
	return d
}

func TestContract(t *testing.T) {
	for name, d := range map[string]contract.Database{
		"PlainDSN":       database(nil),
		"RepeatableRead": atLevel(sql.LevelRepeatableRead, database(nil)),
		"Serializable":   atLevel(sql.LevelSerializable, database(nil)),
		"OneConnection":  oneConnection(database(nil)),
		"ClientFoundRowsAndOtherOptions": database(func(c *mysql.Config) {
			c.ClientFoundRows, c.InterpolateParams, c.MultiStatements, c.ParseTime = true, true, true, true
			c.Params = map[string]string{"transaction_isolation": "'READ-COMMITTED'", "sql_mode": "'ANSI,NO_BACKSLASH_ESCAPES'"}
		}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			contract.Run(t, d)
		})
	}
}

func BenchmarkMySQL(b *testing.B) { contract.Bench(b, database(nil)) }
