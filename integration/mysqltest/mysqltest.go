// Package mysqltest gives each test a database of its own on the MySQL server
// named by ONCEWARD_MYSQL. A missing server fails the test.
package mysqltest

import (
	"crypto/rand"
	"database/sql"
	"os"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
)

const remedy = `start one with: eval "$(integration/services.sh start)"`

// Config creates an empty database, which is dropped when the test ends, and
// returns the settings that reach it. The caller may change them.
func Config(t testing.TB) *mysql.Config {
	t.Helper()
	dsn := os.Getenv("ONCEWARD_MYSQL")
	if dsn == "" {
		t.Fatalf("ONCEWARD_MYSQL names no MySQL server; %s", remedy)
	}
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		t.Fatalf("ONCEWARD_MYSQL: %v", err)
	}
	admin := Open(t, config)
	admin.SetMaxIdleConns(0)
	name := "onceward_test_" + strings.ToLower(rand.Text())
	if _, err := admin.Exec("CREATE DATABASE " + name); err != nil {
		t.Fatalf("MySQL at %s: %v; %s", config.Addr, err, remedy)
	}
	t.Cleanup(func() {
		if _, err := admin.Exec("DROP DATABASE " + name); err != nil {
			t.Errorf("drop database %s: %v", name, err)
		}
	})
	config.DBName = name
	return config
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
