// Package mysqltest gives each test a database of its own, on the servers named
// by ONCEWARD_MYSQL and ONCEWARD_MARIADB or else in containers, or on
// one that the test may kill. A missing server fails the test.
package mysqltest

import (
	"crypto/rand"
	"database/sql"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/onceward/onceward/integration/internal/service"
)

// Server is one of the servers that all tests share.
type Server string

// The shared servers.
const (
	MySQL   Server = "MySQL"
	MariaDB Server = "MariaDB"
)

// IsolationVariable is the name for the isolation level that every supported release of s knows.
func (s Server) IsolationVariable() string {
	if s == MariaDB {
		return "tx_isolation"
	}
	return "transaction_isolation"
}

// Each runs test as a subtest on MySQL, and then on MariaDB.
func Each(t *testing.T, test func(t *testing.T, server Server)) {
	t.Helper()
	for _, server := range []Server{MySQL, MariaDB} {
		t.Run(string(server), func(t *testing.T) { test(t, server) })
	}
}

// Config creates an empty database, which is dropped when the test ends, and
// returns the settings that reach it. The caller may change them.
func (s Server) Config(t testing.TB) *mysql.Config {
	t.Helper()
	config, admin := createDatabase(t, service.Shared(t, strings.ToLower(string(s))))
	name := config.DBName
	t.Cleanup(func() {
		if _, err := admin.Exec("DROP DATABASE " + name); err != nil {
			t.Errorf("drop database %s: %v", name, err)
		}
	})
	return config
}

func createDatabase(t testing.TB, dsn string) (config *mysql.Config, admin *sql.DB) {
	t.Helper()
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		t.Fatalf("the server's DSN: %v", err)
	}
	admin = Open(t, config)
	admin.SetMaxIdleConns(0)
	config.DBName = "onceward_test_" + strings.ToLower(rand.Text())
	if _, err := admin.Exec("CREATE DATABASE " + config.DBName); err != nil {
		t.Fatalf("server at %s: %v; %s", config.Addr, err, service.Remedy)
	}
	return config, admin
}

// Config is MySQL.Config.
func Config(t testing.TB) *mysql.Config {
	t.Helper()
	return MySQL.Config(t)
}

// DSN is Config as a data source name, for a program that the test starts.
func DSN(t testing.TB) string {
	t.Helper()
	return Config(t).FormatDSN()
}

// Open returns a pool for a copy of config, which is closed when the test ends.
func Open(t testing.TB, config *mysql.Config) *sql.DB {
	t.Helper()
	connector, err := mysql.NewConnector(config)
	if err != nil {
		t.Fatalf("MySQL settings: %v", err)
	}
	db := sql.OpenDB(connector)
	t.Cleanup(func() {
		if err := db.Close(); err != nil {
			t.Errorf("close MySQL pool: %v", err)
		}
	})
	return db
}
