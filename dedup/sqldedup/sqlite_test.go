package sqldedup_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
	"modernc.org/sqlite"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	contract "github.com/onceward/onceward/internal/sqlcontract"
	"github.com/onceward/onceward/internal/sqlcontract/property"
)

// rivalFile, if set, makes the test binary a process that applies sharedOrders to that file.
const rivalFile = "ONCEWARD_TEST_RIVAL_FILE"

func TestMain(m *testing.M) {
	if file := os.Getenv(rivalFile); file != "" {
		if err := applySharedOrders(file); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

func openSQLite(t testing.TB, dsn string) *sql.DB {
	db, err := sql.Open("sqlite", dsn)
	contract.Must(t, err)
	t.Cleanup(func() { contract.Must(t, db.Close()) })
	return db
}

func sqliteWith(open func(testing.TB) *sql.DB) contract.Database {
	return contract.Database{
		Open: open, NewStore: sqldedup.SQLite, Schema: sqldedup.SQLiteSchema(),
		Serial: "INTEGER PRIMARY KEY", Unsigned: "INTEGER CHECK (n >= 0)", Exact: "TEXT", NoCase: "NOCASE",
		OrAdd: " ON CONFLICT (k) DO UPDATE SET n = n + excluded.n", SingleWriter: true,
	}
}

func sqliteFile(options string) contract.Database {
	return sqliteWith(func(t testing.TB) *sql.DB { return openSQLite(t, filepath.Join(t.TempDir(), "orders.db")+options) })
}

func sqliteInMemory() contract.Database {
	return sqliteWith(func(t testing.TB) *sql.DB {
		db := openSQLite(t, ":memory:?_pragma=foreign_keys(1)")
		db.SetMaxOpenConns(1)
		return db
	})
}

func TestSQLiteContract(t *testing.T) {
	t.Parallel()
	for name, database := range map[string]contract.Database{
		"FileWithoutWAL":        sqliteFile("?_pragma=foreign_keys(1)"),
		"OneConnectionInMemory": sqliteInMemory(),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			contract.Run(t, database)
		})
	}
}

func TestWritesLeaveTheTablesAsOneByOne(t *testing.T) {
	t.Parallel()
	property.CheckWrites(t, sqliteInMemory())
}

func TestWithConsumers(t *testing.T) {
	t.Parallel()
	contract.RunWithConsumers(t, sqliteInMemory())
}

func TestThreeInstancesPruneUnderLoad(t *testing.T) {
	t.Parallel()
	contract.New(t, sqliteInMemory()).PruneUnderLoad(2500)
}

func BenchmarkSQLite(b *testing.B) {
	contract.Bench(b, sqliteFile("?_pragma=journal_mode(WAL)"))
}

func TestWritesAfterAnIgnoredRollbackDoNotPersist(t *testing.T) {
	const rollsBack = "INSERT OR ROLLBACK INTO effects (id) VALUES (NULL) RETURNING seq"
	for name, lose := range map[string]func(context.Context, *sqldedup.Tx) error{
		"Exec": func(ctx context.Context, tx *sqldedup.Tx) error {
			_, err := tx.ExecContext(ctx, rollsBack)
			return err
		},
		"Scan": func(ctx context.Context, tx *sqldedup.Tx) error {
			return tx.QueryRowContext(ctx, rollsBack).Scan(new(int))
		},
		"Stmt": func(ctx context.Context, tx *sqldedup.Tx) error {
			stmt, err := tx.PrepareContext(ctx, rollsBack)
			contract.Must(t, err)
			_, err = stmt.ExecContext(ctx)
			return err
		},
		"COMMIT": func(ctx context.Context, tx *sqldedup.Tx) error {
			_, err := tx.ExecContext(ctx, "COMMIT")
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := contract.New(t, sqliteInMemory())
			lost := 0
			h := f.Store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
				if m.ID() == "b1" && lose(ctx, tx) != nil {
					lost++
				}
				_ = contract.Record(ctx, tx, m)
				return nil
			})
			run := contract.Messages("a1 a2 b1 a3 a4")
			done, err := contract.Handle(t.Context(), h, run)
			if lost == 0 || done != 2 || err == nil || !strings.Contains(err.Error(), "transaction ended") {
				t.Fatalf("after %d rollbacks: %d done and %v; want b1 blamed", lost, done, err)
			}
			f.WantEffects("a1 a2")
			contract.Deliver(t, f.Store.Handler(contract.Record), run)
			f.WantEffects("a1 a2 b1 a3 a4")
		})
	}
}

func TestRefusedCommitIsBlamedOnItsMessage(t *testing.T) {
	f := contract.New(t, sqliteFile("?_pragma=foreign_keys(1)"))
	f.Exec("CREATE TABLE lines (effect INTEGER REFERENCES effects DEFERRABLE INITIALLY DEFERRED)")
	h := f.Store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		if m.ID() != "b1" {
			return contract.Record(ctx, tx, m)
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO lines VALUES (999)")
		return err
	})
	done, err := contract.Handle(t.Context(), h, contract.Messages("a1 a2 a3 b1 a4"))
	if done != 3 || errors.Is(err, dedup.ErrUnavailable) || !strings.Contains(fmt.Sprint(err), "FOREIGN KEY") {
		t.Fatalf("got %d done and %v, want b1 blamed", done, err)
	}
	f.WantEffects("a1 a2 a3")
}

func TestConnectionGoesBackAsItCame(t *testing.T) {
	f := contract.New(t, sqliteInMemory())
	for _, timeout := range []int{0, 123} {
		f.Exec(fmt.Sprint("PRAGMA busy_timeout = ", timeout))
		_, err := f.Store.Do(t.Context(), dedup.Request{ID: "r1"}, func(context.Context, *sqldedup.Tx) ([]byte, error) {
			return nil, os.ErrInvalid
		})
		contract.WantError(t, err, os.ErrInvalid)
		var got int
		contract.Must(t, f.DB.QueryRow("PRAGMA busy_timeout").Scan(&got))
		contract.Equal(t, "busy timeout", got, timeout)
		f.Exec("INSERT INTO effects (id) VALUES ('own')")
	}
	f.WantEffects("own own")
}

func TestCommitWaitsForAReaderOnAPlainDSN(t *testing.T) {
	f := contract.New(t, sqliteFile(""))
	reader, err := f.DB.BeginTx(t.Context(), nil)
	contract.Must(t, err)
	contract.Must(t, reader.QueryRow("SELECT COUNT(*) FROM effects").Scan(new(int)))

	var calls atomic.Int64
	var call errgroup.Group
	call.Go(func() error {
		_, err := f.Store.Do(t.Context(), dedup.Request{ID: "r1"}, func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
			calls.Add(1)
			return nil, contract.Write(ctx, tx, "r1")
		})
		return err
	})
	// A COMMIT that waits keeps new readers out.
	contract.Await(t, func() bool {
		return calls.Load() > 1 || f.DB.QueryRow("SELECT COUNT(*) FROM effects").Scan(new(int)) != nil
	})
	contract.Must(t, errors.Join(reader.Rollback(), call.Wait()))
	contract.Equal(t, "calls", calls.Load(), 1)
	f.WantEffects("r1")
}

// A pooled connection may know only the schema from before the store's tables.
func TestStaleConnectionWaitsForALockedFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "orders.db")
	stale := openSQLite(t, file)
	stale.SetMaxOpenConns(1)
	_, err := stale.Exec("CREATE TABLE older (n INTEGER)")
	contract.Must(t, err)
	f := contract.New(t, sqliteWith(func(t testing.TB) *sql.DB { return openSQLite(t, file+"?_txlock=exclusive") }))
	writer, err := f.DB.BeginTx(t.Context(), nil)
	contract.Must(t, err)

	opened := make(chan error, 1)
	go func() {
		_, err := sqldedup.SQLite(t.Context(), stale, sqldedup.Config{Name: "billing", ExistingTables: true})
		opened <- err
	}()
	contract.Await(t, func() bool { return stale.Stats().InUse > 0 || len(opened) > 0 })
	contract.Must(t, errors.Join(writer.Rollback(), <-opened))
}

// wrapper hides all but the basic methods of a connection, as tracing drivers do.
type wrapper struct{}

func (wrapper) Driver() driver.Driver { return &sqlite.Driver{} }

func (w wrapper) Connect(context.Context) (driver.Conn, error) {
	conn, err := w.Driver().Open(":memory:")
	return struct{ driver.Conn }{conn}, err
}

func TestDriverWithoutCommitHookIsRefused(t *testing.T) {
	db := sql.OpenDB(wrapper{})
	defer func() { contract.Must(t, db.Close()) }()
	_, err := sqldedup.SQLite(t.Context(), db, sqldedup.Config{Name: "billing"})
	if !strings.Contains(fmt.Sprint(err), "no commit hook") {
		t.Fatalf("got %v, want the driver refused", err)
	}
}

const sharedOrders = 30

// applySharedOrders reads before it writes, which is what SQLite refuses to wait
// for in a transaction that did not begin with a write.
func applySharedOrders(file string) error {
	ctx := context.Background()
	db, err := sql.Open("sqlite", file)
	if err != nil {
		return err
	}
	store, err := sqldedup.SQLite(ctx, db, sqldedup.Config{Name: "billing"})
	if err != nil {
		return err
	}
	var group errgroup.Group
	for i := range sharedOrders {
		group.Go(func() error {
			_, err := store.Do(ctx, dedup.Request{ID: fmt.Sprint(i)}, func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) {
				var n int
				if err := tx.QueryRowContext(ctx, "SELECT COUNT(*) FROM effects").Scan(&n); err != nil {
					return nil, err
				}
				return nil, contract.Write(ctx, tx, fmt.Sprint(n))
			})
			return err
		})
	}
	return errors.Join(group.Wait(), db.Close())
}

func TestProcessesShareAFile(t *testing.T) {
	for name, options := range map[string]string{"PlainDSN": "", "WAL": "?_pragma=journal_mode(WAL)"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := filepath.Join(t.TempDir(), "orders.db")
			f := contract.New(t, sqliteWith(func(t testing.TB) *sql.DB { return openSQLite(t, file+options) }))
			var group errgroup.Group
			for range 3 {
				rival := exec.CommandContext(t.Context(), os.Args[0])
				rival.Env, rival.Stderr = append(os.Environ(), rivalFile+"="+file), t.Output()
				group.Go(rival.Run)
			}
			contract.Must(t, group.Wait())
			var want []string
			for i := range sharedOrders {
				want = append(want, fmt.Sprint(i))
			}
			if got := f.Effects(); !slices.Equal(got, want) {
				t.Fatalf("effects are %v, want each count once", got)
			}
		})
	}
}

func TestValueThatFindsNoRoomIsAnOutage(t *testing.T) {
	f := contract.New(t, sqliteFile("?_pragma=max_page_count(64)"))
	_, err := f.Do(dedup.Request{ID: "r1"}, make([]byte, dedup.MaxValueBytes))
	contract.WantError(t, err, dedup.ErrUnavailable, "full")
	f.WantEffects("")
}
