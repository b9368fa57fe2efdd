package wide

import (
	"database/sql"
	"path/filepath"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/integration/faultproxy"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/mysqltest"
)

// database is a kind of database, and the way to it.
type database string

const (
	nearMySQL database = "mysql"
	// farMySQL is behind a proxy that holds each request, or each 32 KiB of a long one, for 1 ms.
	farMySQL database = "mysql+1ms"
	sqlite   database = "sqlite"
)

func eachDatabase(b *testing.B, work func(b *testing.B, d database)) {
	for _, d := range []database{nearMySQL, farMySQL, sqlite} {
		b.Run(string(d), func(b *testing.B) { work(b, d) })
	}
}

// open returns a pool for a new, empty database.
func (d database) open(b *testing.B) *sql.DB {
	b.Helper()
	if d == sqlite {
		db, err := sql.Open("sqlite", "file:"+filepath.Join(b.TempDir(), "wide.db")+"?_pragma=journal_mode(WAL)&_pragma=busy_timeout(5000)&_txlock=immediate")
		must.Succeed(b, err)
		b.Cleanup(func() { must.Succeed(b, db.Close()) })
		return db
	}
	config := mysqltest.Config(b)
	if d == farMySQL {
		proxy := faultproxy.New(b, config.Addr)
		proxy.SetDelay(time.Millisecond)
		config.Addr = proxy.Addr()
	}
	db := mysqltest.Open(b, config)
	db.SetMaxOpenConns(64)
	db.SetMaxIdleConns(64)
	return db
}

// wantCount fails unless a query for one number gives want.
func wantCount(b *testing.B, db *sql.DB, want int, query string) {
	b.Helper()
	var got int
	must.Succeed(b, db.QueryRowContext(b.Context(), query).Scan(&got))
	if got != want {
		b.Fatalf("%s gives %d, want %d", query, got, want)
	}
}
