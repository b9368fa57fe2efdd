// Package outbox_test runs the outbox on real MySQL and MariaDB servers.
package outbox_test

import (
	"errors"
	"testing"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/goleak"

	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/mysqltest"
	contract "github.com/onceward/onceward/internal/outboxcontract"
	"github.com/onceward/onceward/producer/outbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// database returns server with the settings of a plain DSN, changed by adjust.
func database(server mysqltest.Server, adjust ...func(*mysql.Config)) contract.Database {
	return contract.Database{
		Driver: "mysql",
		DSN: func(t testing.TB) string {
			config := server.Config(t)
			config.Params = map[string]string{}
			for _, change := range adjust {
				change(config)
			}
			return config.FormatDSN()
		},
		Open:      outbox.MySQL,
		NewStore:  sqldedup.MySQL,
		Schema:    outbox.MySQLSchema(),
		Contended: isDeadlock,
	}
}

func isDeadlock(err error) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && e.Number == 1213
}

func isolation(server mysqltest.Server, level string) func(*mysql.Config) {
	return func(c *mysql.Config) { c.Params[server.IsolationVariable()] = "'" + level + "'" }
}

func otherOptions(c *mysql.Config) {
	c.ClientFoundRows, c.InterpolateParams, c.MultiStatements, c.ParseTime = true, true, true, true
	c.Params["sql_mode"], c.Params["time_zone"] = "'ANSI,NO_BACKSLASH_ESCAPES'", "'+05:30'"
}

// asOrdinaryUser has the rights to read, write and define the tables of one database, and no other.
func asOrdinaryUser(asRoot func(testing.TB) string) func(testing.TB) string {
	return func(t testing.TB) string {
		config, err := mysql.ParseDSN(asRoot(t))
		must.Succeed(t, err)
		return mysqltest.User(t, config, "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP").FormatDSN()
	}
}

// atEitherLevel runs test on each server under each of the usual isolation levels.
func atEitherLevel(t *testing.T, test func(*testing.T, contract.Database)) {
	mysqltest.Each(t, func(t *testing.T, server mysqltest.Server) {
		for _, level := range []string{"REPEATABLE-READ", "READ-COMMITTED"} {
			t.Run(level, func(t *testing.T) {
				t.Parallel()
				test(t, database(server, isolation(server, level)))
			})
		}
	})
}

func TestContract(t *testing.T) {
	mysqltest.Each(t, func(t *testing.T, server mysqltest.Server) {
		t.Run("PlainDSN", func(t *testing.T) { contract.Run(t, database(server)) })
		t.Run("OrdinaryUserOneConnectionReadCommittedClientFoundRows", func(t *testing.T) {
			d := database(server, isolation(server, "READ-COMMITTED"), otherOptions)
			d.DSN = asOrdinaryUser(d.DSN)
			d.MaxConns = 1
			contract.Run(t, d)
		})
	})
}

func TestOrderAndIDsHoldUnderFaults(t *testing.T) {
	atEitherLevel(t, func(t *testing.T, d contract.Database) { contract.Torture(t, d, 2) })
}
