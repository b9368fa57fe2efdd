package mysqltest

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/onceward/onceward/integration/internal/service"
)

// PrivateServer is a MySQL server that belongs to one test.
type PrivateServer struct{ process *service.Process }

// Private starts a MySQL server, which takes some seconds. It is killed, and
// its data deleted, when the test ends.
func Private(t testing.TB) *PrivateServer {
	t.Helper()
	return &PrivateServer{service.Start(t, service.Spec{Kind: "mysql", Ping: ping})}
}

func ping(ctx context.Context, dsn string) error {
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	return errors.Join(db.PingContext(ctx), db.Close())
}

// Config creates an empty database and returns the settings that reach it.
func (s *PrivateServer) Config(t testing.TB) *mysql.Config {
	t.Helper()
	config, _ := createDatabase(t, s.process.DSN())
	return config
}

// Kill ends the server with SIGKILL, and returns once it is gone.
func (s *PrivateServer) Kill() { s.process.Kill() }

// Restart starts the server on the same port with the data that it left, and
// returns once it answers. Call it from the test's own goroutine.
func (s *PrivateServer) Restart() { s.process.Restart() }
