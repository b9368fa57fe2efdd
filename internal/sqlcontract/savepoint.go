package sqlcontract

import (
	"context"
	"strings"
	"testing"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/internal/deferred"
)

func savepointTests() []test {
	return []test{
		{"SavepointUndoesAllThatItsFunctionDid", once(savepointUndoesAllThatItsFunctionDid)},
		{"SavepointReportsARefusedBufferedWrite", bothHandlers(savepointReportsARefusedBufferedWrite)},
		{"DeferredWorkFollowsTheHandlersWrites", once(deferredWorkFollowsTheHandlersWrites)},
		{"HooksRunOnceAndOnlyAfterTheCommit", bothHandlers(hooksRunOnceAndOnlyAfterTheCommit)},
	}
}

// note is deferred work. All that is flushed together becomes one effect.
type note string

func (note) Flush(ctx context.Context, tx deferred.Execer, all []deferred.Work) error {
	var notes []string
	for _, work := range all {
		notes = append(notes, string(work.(note)))
	}
	_, err := tx.ExecContext(ctx, "INSERT INTO effects (id) VALUES (?)", strings.Join(notes, "+"))
	return err
}

func savepointUndoesAllThatItsFunctionDid(t *testing.T, f *Fixture) {
	var hooks []string
	Must(t, f.Transact(func(ctx context.Context, tx *sqldedup.Tx) error {
		work := func(name string) {
			Buffer(tx, "flushed")
			Must(t, Write(ctx, tx, "direct"))
			Buffer(tx, "buffered")
			deferred.Of(tx).Defer(note(name))
			tx.AfterCommit(func() { hooks = append(hooks, name) })
		}
		work("before")
		brief, cancel := context.WithCancel(ctx)
		defer cancel()
		WantError(t, tx.Savepoint(brief, func() error {
			Must(t, tx.Savepoint(ctx, func() error { work("inner"); return nil }))
			work("outer")
			cancel()
			return errDownstream
		}), errDownstream)
		func() {
			defer func() { Equal(t, "panic", recover(), "out of range") }()
			_ = tx.Savepoint(ctx, func() error { work("panicked"); panic("out of range") })
		}()
		return tx.Savepoint(ctx, func() error { work("kept"); return nil })
	}))
	f.WantEffects("flushed direct buffered before flushed direct buffered kept")
	Equal(t, "hooks", hooks, []string{"before", "kept"})
}

func savepointReportsARefusedBufferedWrite(t *testing.T, f *Fixture) {
	f.Exec("CREATE TABLE stock (k INT PRIMARY KEY, n INT NOT NULL CHECK (n >= 0))")
	f.Exec("INSERT INTO stock VALUES (1, 9), (2, 2)")
	Deliver(t, f.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		err := tx.Savepoint(ctx, func() error {
			Buffer(tx, m.ID())
			tx.Add(CounterIn("stock"), -1, 1)
			tx.Add(CounterIn("stock"), -1, 2)
			return nil
		})
		if err != nil {
			Buffer(tx, "rejected")
		}
		return nil
	}), Messages("a1 b1 c1"))
	f.WantEffects("a1 b1 rejected")
	Equal(t, "stock", f.Rows("SELECT n FROM stock ORDER BY k"), []string{"7", "0"})
}

func deferredWorkFollowsTheHandlersWrites(t *testing.T, f *Fixture) {
	f.Batch = true
	Deliver(t, f.Handler(func(_ context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		wrapped := struct{ *sqldedup.Tx }{tx} // as a user's own type may
		deferred.Of(wrapped).Defer(note(m.ID()))
		Buffer(tx, m.ID())
		return nil
	}), Messages("a1 b1"))
	f.WantEffects("a1 b1 a1+b1")
}

func hooksRunOnceAndOnlyAfterTheCommit(t *testing.T, f *Fixture) {
	var hooks []string
	h := f.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		tx.AfterCommit(func() { panic("a hook's panic stops nothing") })
		tx.AfterCommit(func() {
			hooks = append(hooks, f.Rows("SELECT id FROM effects WHERE id = ?", []byte(m.ID()))...)
		})
		return failing("b1", errDownstream)(ctx, tx, m)
	})
	done, err := Handle(t.Context(), h, Messages("a1 a1 a2 b1 a3"))
	WantError(t, err, errDownstream)
	Equal(t, "done", done, 3)
	Equal(t, "what the hooks found", hooks, []string{"a1", "a2"})
}
