package deduptest_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/deduptest"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer/outbox"
)

func noting(note func() string) program {
	return plain(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		return enter(ctx, tx, m, note())
	})
}

type ownContext struct{ consumer.Handler }

func (o ownContext) Handle(_ context.Context, run []*consumer.Message) []error {
	return o.Handler.Handle(context.Background(), run)
}

func TestCrashFailsIfItCouldProveNothing(t *testing.T) {
	failing := func(err error) setUpFunc {
		return service(plain(func(context.Context, *sqldedup.Tx, *consumer.Message) error { return err }))
	}
	for mention, test := range map[string]struct {
		messages []kafka.Message
		setUp    setUpFunc
	}{
		"no messages":                       {nil, service(plain(book))},
		"messages[1] has no id":             {[]kafka.Message{payments[0], order("c-17", "", "1")}, service(plain(book))},
		"change nothing":                    {payments, failing(nil)},
		`"p1" was given up: bad`:            {payments, failing(consumer.Permanent(errBad))},
		`without a fault, "p1" failed 10 t`: {payments, failing(errBad)},
		"no crash happened": {payments, service(func(_ *world, store *sqldedup.Store) consumer.Handler {
			return ownContext{store.Handler(book)}
		})},
	} {
		t.Run(mention, func(t *testing.T) {
			t.Parallel()
			_, err := deduptest.Crash(t.Context(), test.messages, test.setUp)
			expect(t, err, deduptest.ErrUnproven, mention)
		})
	}
}

func TestCrashNamesAHandlerThatWaitsForItsOwnTransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := deduptest.Crash(t.Context(), payments, service(func(w *world, store *sqldedup.Store) consumer.Handler {
			return store.Handler(func(ctx context.Context, _ *sqldedup.Tx, m *consumer.Message) error { return enter(ctx, w.db, m, "") })
		}))
		expect(t, err, deduptest.ErrUnproven, `did not return from "p1"`, "outside its transaction")
	})
}

func TestCrashNamesAHandlerThatIsLockedOutByItsOwnTransaction(t *testing.T) {
	name := filepath.Join(t.TempDir(), "shop.db")
	synctest.Test(t, func(t *testing.T) {
		_, err := deduptest.Crash(t.Context(), payments, func(ctx context.Context) (deduptest.Service, error) {
			db, err := sql.Open("sqlite", name)
			if err == nil {
				_, err = db.ExecContext(ctx, "CREATE TABLE entries (id TEXT, note TEXT)")
			}
			return deduptest.Service{
				Start: func(ctx context.Context) (consumer.Handler, error) {
					store, err := sqldedup.SQLite(ctx, db, sqldedup.Config{Name: "test"})
					if err != nil {
						return nil, err
					}
					return store.Handler(func(ctx context.Context, _ *sqldedup.Tx, m *consumer.Message) error { return enter(ctx, db, m, "") }), nil
				},
				State: func(context.Context) ([]string, error) { return nil, nil },
				Close: db.Close,
			}, err
		})
		expect(t, err, deduptest.ErrUnproven, "database is locked", "a write on the *sql.DB")
	})
}

func TestCrashNamesWhatIsWrongWithItsSetUp(t *testing.T) {
	with := func(change func(*deduptest.Service)) setUpFunc { return service(plain(book), change) }
	runs := 0
	for mention, setUp := range map[string]setUpFunc{
		"setUp is nil":      nil,
		"setUp: bad":        func(context.Context) (deduptest.Service, error) { return deduptest.Service{}, errBad },
		"needs a Start":     with(func(s *deduptest.Service) { s.Start = nil }),
		"returned no handl": service(func(*world, *sqldedup.Store) consumer.Handler { return nil }),
		"Service.Start: bad": with(func(s *deduptest.Service) {
			s.Start = func(context.Context) (consumer.Handler, error) { return nil, errBad }
		}),
		"Service.State: deduptest: SELECT * FROM nowhere": serviceOn("SELECT 1", []string{"SELECT * FROM nowhere"}, plain(book)),
		"Service.Close: bad": with(func(s *deduptest.Service) {
			closeDB := s.Close
			s.Close = func() error { return errors.Join(closeDB(), errBad) }
		}),
		"the same starting state": with(func(s *deduptest.Service) {
			runs++
			state, left := s.State, strconv.Itoa(runs)
			s.State = func(ctx context.Context) ([]string, error) {
				lines, err := state(ctx)
				return append(lines, left), err
			}
		}),
		"ended its goroutine": service(noting(func() string { runtime.Goexit(); return "" })),
	} {
		_, err := deduptest.Crash(t.Context(), payments, setUp)
		expect(t, err, nil, mention)
	}
	_, err := deduptest.Crash(t.Context(), slices.Repeat(payments, 34), service(plain(book)))
	expect(t, err, nil, "102 messages; the most is 100")
}

func TestCrashEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := deduptest.Crash(ctx, payments, service(noting(func() string { cancel(); return "" })))
	if expect(t, err, nil); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestRowsKeepsValuesApart(t *testing.T) {
	db := inMemory(`CREATE TABLE t (a, b); INSERT INTO t VALUES (NULL, 'NULL'), ('', 'x b=y'), (1.5, x'1b00')`)
	defer func() { must(t, db.Close()) }()
	got, err := deduptest.Rows(t.Context(), db, "select * from t", "SELECT 1 AS one")
	want := []string{`t: a=NULL b="NULL"`, `t: a="" b="x b=y"`, `t: a=1.5 b="\x1b\x00"`, "SELECT 1 AS one: one=1"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v:\n%s", err, strings.Join(got, "\n"))
	}
}

func TestCrashStrikesAtEachStatementAndOnBothSidesOfEachCommit(t *testing.T) {
	t.Parallel()
	var (
		mu    sync.Mutex
		died  = map[string]bool{}
		steps = []string{"entries", "accounts", "events"}
	)
	report, err := deduptest.Crash(t.Context(), payments[:1], service(plain(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		at := steps[0]
		defer func() {
			mu.Lock()
			defer mu.Unlock()
			died[at] = died[at] || ctx.Err() != nil
		}()
		err := enter(ctx, tx, m, "")
		at = steps[1]
		err = errors.Join(err, credit(ctx, tx, m))
		at = steps[2]
		return errors.Join(err, outbox.Enqueue(ctx, tx, kafka.Message{Topic: "events", Key: m.Key}))
	})))
	// The outbox takes two statements, after the handler has returned.
	if want := (deduptest.Report{Duplicates: 4, Crashes: 4 + 2, Failures: 4 + 2, Rebalances: 3 + 1}); err != nil || report != want {
		t.Errorf("%v: %v; want %v", report, err, want)
	}
	if !died["entries"] || !died["accounts"] || died["events"] {
		t.Errorf("the handler died at %v", died)
	}
}
