package deduptest_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/segmentio/kafka-go"
	"go.uber.org/goleak"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/deduptest"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer/outbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var payments = []kafka.Message{order("c-17", "p1", "10"), order("c-42", "p2", "20"), order("c-17", "p3", "30")}

// world is a database, and a bank that takes each idempotency key once.
type world struct {
	db *sql.DB

	mu      sync.Mutex
	keys    map[string]bool
	charges []string
}

func (w *world) charge(key string, m *consumer.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if key == "" || !w.keys[key] {
		w.keys[key], w.charges = true, append(w.charges, "charged "+m.ID())
	}
}

func (w *world) hasCharged(m *consumer.Message) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Contains(strings.Join(w.charges, ","), m.ID())
}

// program makes what one process has.
type program func(w *world, store *sqldedup.Store) consumer.Handler

type txFunc = func(context.Context, *sqldedup.Tx, *consumer.Message) error

func plain(fn txFunc) program {
	return func(_ *world, store *sqldedup.Store) consumer.Handler { return store.Handler(fn) }
}

type setUpFunc = func(context.Context) (deduptest.Service, error)

func service(p program, adjust ...func(*deduptest.Service)) setUpFunc {
	const schema = `CREATE TABLE entries (id TEXT, note TEXT);
		CREATE TABLE accounts (name TEXT PRIMARY KEY, cents INT)`
	return serviceOn(schema, []string{"SELECT * FROM entries", "SELECT * FROM accounts"}, p, adjust...)
}

func serviceOn(schema string, queries []string, p program, adjust ...func(*deduptest.Service)) setUpFunc {
	return func(ctx context.Context) (deduptest.Service, error) {
		w := &world{keys: map[string]bool{}, db: inMemory(schema)}
		box, err := outbox.SQLite(ctx, w.db, outbox.Config{})
		s := deduptest.Service{
			Start: func(ctx context.Context) (consumer.Handler, error) {
				store, err := sqldedup.SQLite(ctx, w.db, sqldedup.Config{Name: "test", Logger: slog.New(slog.DiscardHandler)})
				if err != nil {
					return nil, err
				}
				return p(w, store), nil
			},
			State: func(ctx context.Context) ([]string, error) {
				lines, err := deduptest.Rows(ctx, w.db, queries...)
				return append(lines, w.charges...), err
			},
			Outbox: box,
			Close:  w.db.Close,
		}
		for _, change := range adjust {
			change(&s)
		}
		return s, err
	}
}

func enter(ctx context.Context, tx outbox.Tx, m *consumer.Message, note string) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO entries (id, note) VALUES (?, ?)", m.ID(), note)
	return err
}

func credit(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO accounts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET cents = cents + ?2", string(m.Key), string(m.Value))
	return err
}

func book(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
	if err := enter(ctx, tx, m, ""); err != nil {
		return err
	}
	return credit(ctx, tx, m)
}

func balance(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) (cents int, err error) {
	err = tx.QueryRowContext(ctx, "SELECT cents FROM accounts WHERE name = ?", string(m.Key)).Scan(&cents)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return cents, err
}

// calling is an EffectHandler that books each message after call.
func calling(call func(w *world, effect sqldedup.Effect, m *consumer.Message)) program {
	return func(w *world, store *sqldedup.Store) consumer.Handler {
		return store.EffectHandler(
			func(_ context.Context, effect sqldedup.Effect, m *consumer.Message) ([]byte, error) {
				call(w, effect, m)
				return nil, nil
			},
			func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message, _ []byte) error {
				return credit(ctx, tx, m)
			})
	}
}

// expect checks that err is want, or none of the kit's three if want is nil, and mentions all of words.
func expect(t *testing.T, err, want error, words ...string) {
	t.Helper()
	for _, verdict := range []error{deduptest.ErrNotOnce, deduptest.ErrNondeterministic, deduptest.ErrUnproven} {
		if errors.Is(err, verdict) != errors.Is(want, verdict) {
			t.Fatalf("got %v\nwant %v", err, want)
		}
	}
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(err), word) {
			t.Errorf("no mention of %q in: %v", word, err)
		}
	}
}
