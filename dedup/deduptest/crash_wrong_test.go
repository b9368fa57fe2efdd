// These take hundreds of SQLite databases, which the race detector slows thirtyfold.

//go:build !race

package deduptest_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/deduptest"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer/outbox"
)

// caching keeps balances in memory, and notes each at the time that when chooses.
func caching(when func(tx *sqldedup.Tx, note func())) program {
	return func(_ *world, store *sqldedup.Store) consumer.Handler {
		cache := map[string]int{}
		return store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) (err error) {
			cents, known := cache[string(m.Key)]
			if !known {
				if cents, err = balance(ctx, tx, m); err != nil {
					return err
				}
			}
			more, _ := strconv.Atoi(string(m.Value))
			when(tx, func() { cache[string(m.Key)] = cents + more })
			_, err = tx.ExecContext(ctx, "REPLACE INTO accounts VALUES (?, ?)", string(m.Key), cents+more)
			return err
		})
	}
}

func TestCrashCatchesWrongHandlers(t *testing.T) {
	for name, test := range map[string]struct {
		program program
		words   []string
	}{
		"no store": {func(w *world, _ *sqldedup.Store) consumer.Handler {
			return consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error { return enter(ctx, w.db, m, "") })
		}, []string{"When each message comes twice", "twice, not once: entries: id=p1"}},

		"ids remembered in memory": {func(w *world, _ *sqldedup.Store) consumer.Handler {
			seen := map[string]bool{}
			return consumer.HandlerFunc(func(_ context.Context, m *consumer.Message) error {
				if !seen[m.ID()] {
					seen[m.ID()] = true
					w.charge("", m)
				}
				return nil
			})
		}, []string{"When a new process gets all the messages again", "twice, not once: charged p3"}},

		"outside write in the transaction": {func(w *world, store *sqldedup.Store) consumer.Handler {
			return store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
				w.charge("", m)
				return book(ctx, tx, m)
			})
		}, []string{`crashes just before statement 1 of "p1" (INSERT INTO entries`, "twice, not once: charged p1"}},

		"outside write after the commit": {func(w *world, store *sqldedup.Store) consumer.Handler {
			return store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
				tx.AfterCommit(func() { w.charge(m.ID(), m) })
				return book(ctx, tx, m)
			})
		}, []string{`crashes just after the commit of "p1"`, "missing: charged p1"}},

		"counter in memory": {func(_ *world, store *sqldedup.Store) consumer.Handler {
			invoice := 0
			return store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
				invoice++
				return outbox.Enqueue(ctx, tx, kafka.Message{Topic: "invoices", Key: m.Key, Value: fmt.Append(nil, invoice)})
			})
		}, []string{"crashes", `missing: outbox: topic=invoices key="c-17" number=2 value="3"`}},

		"cache filled before the commit": {caching(func(_ *sqldedup.Tx, note func()) { note() }),
			[]string{`statement 2 of "p1" (REPLACE INTO accounts VALUES (?, ?)) fails once`, "extra:   accounts: name=c-17 cents=50"}},

		"error ignored": {plain(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			_ = enter(ctx, tx, m, "")
			return credit(ctx, tx, m)
		}), []string{`statement 1 of "p1"`, "fails once", "missing: entries: id=p1", "error that is ignored"}},

		"error taken for an empty account": {plain(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			before, _ := balance(ctx, tx, m)
			if err := enter(ctx, tx, m, strconv.Itoa(before)); err != nil {
				return err
			}
			return credit(ctx, tx, m)
		}), []string{`statement 1 of "p3" (SELECT cents`, "extra:   entries: id=p3 note=0"}},

		"passing error called permanent": {plain(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			if credit(ctx, tx, m) != nil {
				return consumer.Permanent(errBad)
			}
			return nil
		}), []string{"missing: accounts: name=c-17", `"p1" was given up: bad`}},

		"retry refused by what the first attempt did": {func(w *world, store *sqldedup.Store) consumer.Handler {
			return store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
				if w.hasCharged(m) {
					return errBad
				}
				w.charge("", m)
				return credit(ctx, tx, m)
			})
		}, []string{`stuck:   "p1" failed 10 times in a row: bad`}},

		"batch that keeps the last of a key": {func(_ *world, store *sqldedup.Store) consumer.Handler {
			return store.BatchHandler(func(ctx context.Context, tx *sqldedup.Tx, fresh []*consumer.Message) error {
				byKey := map[string]*consumer.Message{}
				for _, m := range fresh {
					byKey[string(m.Key)] = m
				}
				for _, m := range byKey {
					if err := credit(ctx, tx, m); err != nil {
						return err
					}
				}
				return nil
			})
		}, []string{"When the messages come together", "extra:   accounts: name=c-17 cents=30"}},

		"call without the key": {calling(func(w *world, _ sqldedup.Effect, m *consumer.Message) { w.charge("", m) }),
			[]string{`crashes just after the call for "p1"`, "twice, not once: charged p1", "idempotency key"}},

		"call skipped if it may have run": {calling(func(w *world, effect sqldedup.Effect, m *consumer.Message) {
			if !effect.MayHaveRun {
				w.charge(effect.IdempotencyKey, m)
			}
		}), []string{"missing: charged p1"}},

		"call that asks first, without the key": {calling(func(w *world, effect sqldedup.Effect, m *consumer.Message) {
			if !effect.MayHaveRun || !w.hasCharged(m) {
				w.charge("", m)
			}
		}), []string{"the partition moves", "former owner", "twice, not once: charged p1"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := deduptest.Crash(t.Context(), payments, service(test.program))
			expect(t, err, deduptest.ErrNotOnce, test.words...)
		})
	}
}

// One process alone cannot make this cache stale.
func TestCrashCatchesACacheThatOutlivesARebalance(t *testing.T) {
	t.Parallel()
	oneKey := []kafka.Message{order("c-17", "p1", "10"), order("c-17", "p2", "20"), order("c-17", "p3", "30")}
	report, err := deduptest.Crash(t.Context(), oneKey, service(func(w *world, store *sqldedup.Store) consumer.Handler {
		return singly{caching((*sqldedup.Tx).AfterCommit)(w, store)}
	}))
	expect(t, err, deduptest.ErrNotOnce, "goes back and forth", "extra:   accounts: name=c-17 cents=40")
	if report.Crashes == 0 {
		t.Error(report)
	}
}

// singly gives each message a transaction of its own.
type singly struct{ consumer.Handler }

func (s singly) Handle(ctx context.Context, run []*consumer.Message) []error {
	return consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		if results := s.Handler.Handle(ctx, []*consumer.Message{m}); results != nil {
			return results[0]
		}
		return nil
	}).Handle(ctx, run)
}

func TestCrashTellsChanceFromRepetition(t *testing.T) {
	calls := 0
	for name, note := range map[string]func() string{
		"random id": rand.Text,
		"time":      func() string { return time.Now().String() },
		// It turns only after the first clean runs have agreed.
		"coarse clock": func() string { calls++; return strconv.Itoa(calls / 40) },
	} {
		t.Run(name, func(t *testing.T) {
			_, err := deduptest.Crash(t.Context(), payments, service(noting(note)))
			expect(t, err, deduptest.ErrNondeterministic, "entries: id=p1", "Leave times and random values out")
		})
	}
}
