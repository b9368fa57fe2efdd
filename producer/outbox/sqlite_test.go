package outbox_test

import (
	"path/filepath"
	"testing"

	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/dedup/sqldedup"
	contract "github.com/onceward/onceward/internal/outboxcontract"
	"github.com/onceward/onceward/internal/sqlrow"
	"github.com/onceward/onceward/producer/outbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const advisedOptions = "?_pragma=journal_mode(WAL)&_pragma=busy_timeout(30000)&_txlock=immediate"

func sqlite(options string) contract.Database {
	return contract.Database{
		Driver:    "sqlite",
		DSN:       func(t testing.TB) string { return filepath.Join(t.TempDir(), "shop.db") + options },
		Open:      outbox.SQLite,
		NewStore:  sqldedup.SQLite,
		Schema:    outbox.SQLiteSchema(),
		Contended: sqlrow.SQLiteBusy,
	}
}

func TestContract(t *testing.T) {
	t.Parallel()
	contract.Run(t, sqlite(advisedOptions))
}

func TestOrderAndIDsHoldUnderFaults(t *testing.T) {
	t.Parallel()
	d := sqlite(advisedOptions)
	d.MaxConns = 1
	contract.Torture(t, d, 1)
}
