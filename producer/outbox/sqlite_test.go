package outbox_test

import (
	"context"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	contract "github.com/onceward/onceward/internal/outboxcontract"
	"github.com/onceward/onceward/internal/sqlrow"
	"github.com/onceward/onceward/producer"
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

func TestStoreAndRelayShareAPlainDSN(t *testing.T) {
	t.Parallel()
	f, want := contract.New(t, sqlite("")), contract.History{}
	store := f.Store()
	f.StartRelay()
	for i := range 50 {
		msgs := want.Add(3)
		_, err := store.Do(f.Ctx, dedup.Request{ID: strconv.Itoa(i)}, func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
			return nil, outbox.Enqueue(ctx, tx, msgs...)
		})
		f.Must(err)
	}
	f.AwaitBacklog(0)
	f.ExpectOnce(contract.Topic, want)
}

func TestDatabaseInMemoryOutlivesItsRelaysAndKeepsItsSettings(t *testing.T) {
	t.Parallel()
	d := sqlite("")
	d.DSN, d.MaxConns = func(testing.TB) string { return ":memory:?_pragma=busy_timeout(1234)" }, 1
	f, want := contract.New(t, d), contract.History{}
	p, err := producer.New(producer.Config{Brokers: f.Cluster().Addrs()})
	f.Must(err)
	defer func() { _ = p.Close() }() // which reports the messages that a stopping relay withdrew
	relay := f.Box.Relay(p)
	for range 10 {
		ctx, stop := context.WithCancel(f.Ctx)
		results := make(chan error, 2)
		for range 2 {
			go func() { results <- relay.Run(ctx) }()
		}
		if err := <-results; err == nil || !strings.Contains(err.Error(), "running already") {
			t.Errorf("one of two calls of Run returned %v", err)
		}
		f.Commit(want.Add(20)...)
		f.AwaitBacklog(0)
		f.Commit(want.Add(20)...)
		stop()
		f.Must(<-results)
	}
	for _, pending := range f.Pending() {
		key := string(pending.Message.Key)
		want[key] = want[key][:len(want[key])-1]
	}
	f.ExpectOnce(contract.Topic, want)

	var timeout int
	if err := f.DB.QueryRowContext(f.Ctx, "PRAGMA busy_timeout").Scan(&timeout); err != nil || timeout != 1234 {
		t.Errorf("busy_timeout is now %d, %v", timeout, err)
	}
}

// Without AUTOINCREMENT the numbers start again once the rows have gone to the shelf, and newer rows pass them there.
func TestSeqMustNumberTheRowsOnce(t *testing.T) {
	t.Parallel()
	for _, missing := range []string{"PRIMARY KEY AUTOINCREMENT", "AUTOINCREMENT"} {
		f := contract.New(t, sqlite(""))
		f.Exec("DROP TABLE onceward_outbox")
		f.ExpectRefusal(strings.Replace(outbox.SQLiteSchema()[0], missing, "", 1), "seq must be INTEGER PRIMARY KEY AUTOINCREMENT")
	}
	f := contract.New(t, sqlite(""))
	f.Exec("DROP TABLE onceward_outbox_shelf")
	f.Exec(strings.Replace(outbox.SQLiteSchema()[1], "PRIMARY KEY", "", 1))
	f.ExpectRefusal(outbox.SQLiteSchema()[2], "shelf.seq must be INTEGER PRIMARY KEY")
}
