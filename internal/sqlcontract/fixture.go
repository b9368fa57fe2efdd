package sqlcontract

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
)

// Func is what Store.Handler takes.
type Func = func(context.Context, *sqldedup.Tx, *consumer.Message) error

// Fixture is a store on a new database, with a table of effects. That table has
// no unique key, so it shows every repeat, and it shows their order.
type Fixture struct {
	DB    *sql.DB
	Store *sqldedup.Store
	Batch bool

	t        testing.TB
	database Database
}

// New makes a Fixture that lasts for the test.
func New(t testing.TB, d Database) *Fixture {
	t.Helper()
	open := d.Open
	if d.Reuse != nil {
		open = d.Reuse
	}
	f := &Fixture{DB: open(t), t: t, database: d}
	f.Exec("CREATE TABLE IF NOT EXISTS effects (seq " + d.Serial + ", id BLOB NOT NULL)")
	f.Reopen(sqldedup.Config{})
	return f
}

// Reopen replaces f.Store with a new one, as another process would open it, and returns that.
func (f *Fixture) Reopen(config sqldedup.Config) *sqldedup.Store {
	f.t.Helper()
	if config.Name == "" {
		config.Name = "billing"
	}
	if config.MaxTxTime == 0 {
		config.MaxTxTime = time.Hour // so that a slow machine changes no result
	}
	if config.Isolation == sql.LevelDefault {
		config.Isolation = f.database.Isolation
	}
	config.RetryInterval = time.Millisecond
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	store, err := f.database.NewStore(f.t.Context(), f.DB, config)
	Must(f.t, err)
	f.Store = store
	return store
}

// Exec runs a statement outside the store.
func (f *Fixture) Exec(query string, args ...any) {
	f.t.Helper()
	_, err := f.DB.ExecContext(f.t.Context(), query, args...)
	Must(f.t, err)
}

// Handler wraps fn as a Handler, or as a BatchHandler if f.Batch is set.
func (f *Fixture) Handler(fn Func) consumer.Handler {
	if !f.Batch {
		return f.Store.Handler(fn)
	}
	return f.Store.BatchHandler(func(ctx context.Context, tx *sqldedup.Tx, fresh []*consumer.Message) error {
		if len(fresh) == 0 {
			f.t.Error("the batch is empty")
		}
		for _, m := range fresh {
			if err := fn(ctx, tx, m); err != nil {
				return err
			}
		}
		return nil
	})
}

// Write adds id to the effects.
func Write(ctx context.Context, tx *sqldedup.Tx, id string) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO effects (id) VALUES (?)", []byte(id))
	return err
}

// Record is a handler that adds the message's id to the effects.
func Record(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
	return Write(ctx, tx, m.ID())
}

// failing is Record, but then returns err for the message with this id.
func failing(id string, err error) Func {
	return func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		if writeErr := Record(ctx, tx, m); writeErr != nil || m.ID() != id {
			return writeErr
		}
		return err
	}
}

// Effects returns the ids that were written, in order.
func (f *Fixture) Effects() []string {
	f.t.Helper()
	return f.Rows("SELECT id FROM effects ORDER BY seq")
}

// Rows runs a query outside the store, and returns each row with spaces between its values.
func (f *Fixture) Rows(query string, args ...any) []string {
	f.t.Helper()
	rows, err := f.DB.Query(query, args...) // also in a cleanup, when the context has ended
	Must(f.t, err)
	defer func() { Must(f.t, rows.Close()) }()
	columns, err := rows.Columns()
	Must(f.t, err)
	values, into := make([]string, len(columns)), make([]any, len(columns))
	for i := range values {
		into[i] = &values[i]
	}
	var all []string
	for rows.Next() {
		Must(f.t, rows.Scan(into...))
		all = append(all, strings.Join(values, " "))
	}
	Must(f.t, rows.Err())
	return all
}

// Transact runs fn through f.Store.Do, under a new id.
func (f *Fixture) Transact(fn func(context.Context, *sqldedup.Tx) error) error {
	_, err := f.Store.Do(f.t.Context(), dedup.Request{ID: rand.Text()},
		func(ctx context.Context, tx *sqldedup.Tx) ([]byte, error) { return nil, fn(ctx, tx) })
	return err
}

// WantEffects checks the effects against a list of ids with spaces between.
func (f *Fixture) WantEffects(ids string) {
	f.t.Helper()
	Equal(f.t, "effects", f.Effects(), strings.Fields(ids))
}

// WantParked checks the parked messages against a list of ids with spaces between.
func (f *Fixture) WantParked(ids string) {
	f.t.Helper()
	var got []string
	for _, p := range f.parked() {
		got = append(got, p.ID)
	}
	Equal(f.t, "parked", got, strings.Fields(ids))
}

// parked returns them oldest first.
func (f *Fixture) parked() []sqldedup.Parked {
	f.t.Helper()
	all := collect(f.t, f.Store.Parked(f.t.Context()))
	slices.SortFunc(all, func(a, b sqldedup.Parked) int { return int(a.Seq - b.Seq) })
	return all
}

func (f *Fixture) conflicts() []dedup.Conflict {
	f.t.Helper()
	return collect(f.t, f.Store.Conflicts(f.t.Context()))
}

func collect[T any](t testing.TB, list iter.Seq2[T, error]) []T {
	t.Helper()
	var all []T
	for value, err := range list {
		Must(t, err)
		all = append(all, value)
	}
	return all
}

// Messages makes a run from a list such as "a1 b1 a2=99". Each word is an id,
// whose first letter is the key, and may go on to give the value.
func Messages(list string) []*consumer.Message {
	var run []*consumer.Message
	for i, word := range strings.Fields(list) {
		id, value, _ := strings.Cut(word, "=")
		run = append(run, consumer.NewMessage(kafka.Message{
			Topic: "orders", Offset: int64(i), Key: []byte(id[:1]), Value: []byte(value),
		}, id, 1))
	}
	return run
}

// Deliver hands run to h until all of it is done, and fails the test if a message does.
func Deliver(t testing.TB, h consumer.Handler, run []*consumer.Message) {
	t.Helper()
	for len(run) > 0 {
		done, err := Handle(t.Context(), h, run)
		Must(t, err)
		if done == 0 {
			t.Fatalf("no progress with %d messages", len(run))
		}
		run = run[done:]
	}
}

// Handle calls h once. It returns how many messages succeeded and, unless it was
// merely not reached, the result of the next.
func Handle(ctx context.Context, h consumer.Handler, run []*consumer.Message) (done int, err error) {
	for i, result := range h.Handle(ctx, run) {
		if errors.Is(result, consumer.ErrNotReached) {
			return i, nil
		} else if result != nil {
			return i, result
		}
	}
	return len(run), nil
}

// MaintainUntil runs the Maintain of each handler, for the topic of Messages, until done is true.
func (f *Fixture) MaintainUntil(done func() bool, handlers ...consumer.Handler) {
	f.t.Helper()
	ctx, stop := context.WithCancel(f.t.Context())
	results := make(chan error, len(handlers))
	for _, h := range handlers {
		go func() { results <- h.Maintain(ctx, []string{"orders"}) }()
	}
	defer func() {
		stop()
		for range handlers {
			Must(f.t, <-results)
		}
	}()
	Await(f.t, done)
}

func (f *Fixture) drained() bool { return len(f.parked()) == 0 }

// Await polls for a state of the database, which announces none.
func Await(t testing.TB, reached func() bool) {
	t.Helper()
	poll, deadline := time.Tick(2*time.Millisecond), time.After(2*time.Minute)
	for !reached() {
		select {
		case <-poll:
		case <-deadline:
			t.Fatal("the awaited state never came")
		}
	}
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError ends the test unless err wraps want and its text has each of mentions.
func WantError(t testing.TB, err, want error, mentions ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("error %q does not mention %q", err, text)
		}
	}
}

// Equal ends the test if got differs from want. Nil and empty slices are alike.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
