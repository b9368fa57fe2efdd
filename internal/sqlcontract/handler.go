package sqlcontract

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
)

func handlerTests() []test {
	return []test{
		{"CopiesAreAppliedOnce", bothHandlers(copiesAreAppliedOnce)},
		{"CopiesAreFoundAnywhereInALongRun", once(copiesAreFoundAnywhereInALongRun)},
		{"ConflictIsKeptAndItsKeyFlowsOn", bothHandlers(conflictIsKeptAndItsKeyFlowsOn)},
		{"FailureIsBlamedOnItsMessage", bothHandlers(failureIsBlamedOnItsMessage)},
		{"PanicIsBlamedOnItsMessage", bothHandlers(panicIsBlamedOnItsMessage)},
		{"OutageCountsAsNoAttempt", bothHandlers(outageCountsAsNoAttempt)},
		{"StuckMessageIsNotBlamedAheadOfOthers", bothHandlers(stuckMessageIsNotBlamedAheadOfOthers)},
		{"OverlongTopicIsRefused", once(overlongTopicIsRefused)},
		{"TransactionsAreSharedUpToMaxBatch", bothHandlers(transactionsAreSharedUpToMaxBatch)},
		{"ReplayGetsLongRunsButTheHandlerDoesNot", once(replayGetsLongRunsButTheHandlerDoesNot)},
		{"SlowHandlerGivesBackItsClaims", once(slowHandlerGivesBackItsClaims)},
	}
}

func copiesAreAppliedOnce(t *testing.T, f *Fixture) {
	h := f.Handler(Record)
	Deliver(t, h, Messages("b1 a2 b1 a1"))
	Deliver(t, h, Messages("a2 c1 a1 c1 b2"))
	f.WantEffects("b1 a2 a1 c1 b2")
	Equal(t, "stats", f.Store.Stats(), dedup.Stats{Applied: 5, Duplicates: 4})

	f.Reopen(sqldedup.Config{})
	Deliver(t, f.Handler(Record), Messages("b1 a2 a1 c1 b2"))
	f.WantEffects("b1 a2 a1 c1 b2")
	Equal(t, "stats after a restart", f.Store.Stats(), dedup.Stats{Duplicates: 5})
}

func conflictIsKeptAndItsKeyFlowsOn(t *testing.T, f *Fixture) {
	h := f.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		return Write(ctx, tx, m.ID()+"="+string(m.Value))
	})
	Deliver(t, h, Messages("a1=10 a1=99 a2=20"))
	Deliver(t, h, Messages("a1=99 a2=77 a3=30"))
	f.WantEffects("a1=10 a2=20 a3=30")
	f.WantParked("")
	var got []string
	for _, c := range f.conflicts() {
		got = append(got, fmt.Sprintf("%s/%s=%s@%d", c.Message.Topic, c.ID, c.Message.Value, c.Message.Offset))
	}
	Equal(t, "conflicts", got, []string{"orders/a1=99@1", "orders/a2=77@1"})
	Equal(t, "stats", f.Store.Stats(), dedup.Stats{Applied: 3, Conflicts: 3})
}

func failureIsBlamedOnItsMessage(t *testing.T, f *Fixture) {
	const size = 7
	var want string
	for culprit := range size {
		var ids []string
		for i := range size {
			ids = append(ids, fmt.Sprintf("%c%d.%d", 'a'+i%2, culprit, i))
		}
		run := Messages(strings.Join(ids, " "))
		results := f.Handler(failing(ids[culprit], errDownstream)).Handle(t.Context(), run)
		Equal(t, "number of results", len(results), size)
		Must(t, errors.Join(results[:culprit]...))
		WantError(t, results[culprit], errDownstream)
		for _, result := range results[culprit+1:] {
			WantError(t, result, consumer.ErrNotReached)
		}
		f.WantEffects(want + strings.Join(ids[:culprit], " "))

		Deliver(t, f.Handler(Record), run)
		want += strings.Join(ids, " ") + " "
		f.WantEffects(want)
	}
}

func panicIsBlamedOnItsMessage(t *testing.T, f *Fixture) {
	h := f.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		if m.ID() == "b1" {
			panic("no such customer")
		}
		return Record(ctx, tx, m)
	})
	done, err := Handle(t.Context(), h, Messages("a1 a1 a2 b1 b2"))
	if done != 3 || err == nil || !strings.Contains(err.Error(), "no such customer") {
		t.Fatalf("got %d done and %v, want 3 and the panic", done, err)
	}
	f.WantEffects("a1 a2")
}

// WantOutage ends the test unless err tells a consumer to retry without counting an attempt.
func WantOutage(t testing.TB, err error) {
	t.Helper()
	WantError(t, err, dedup.ErrUnavailable)
	if delay, ok := consumer.RetryDelay(err); !ok || delay != 0 || consumer.IsPermanent(err) {
		t.Fatalf("%v is not RetryAfter(0, ...)", err)
	}
}

func outageCountsAsNoAttempt(t *testing.T, f *Fixture) {
	h, run := f.Handler(Record), Messages("a1 b1 a2")
	Must(t, f.DB.Close())
	results := h.Handle(t.Context(), run)
	WantOutage(t, results[0])
	WantOutage(t, results[1])
	WantError(t, results[2], consumer.ErrNotReached)
	WantOutage(t, h.Park(t.Context(), run[0], consumer.Permanent(errDownstream)))
	_, err := f.Do(dedup.Request{ID: "r1"}, nil)
	WantOutage(t, err)
	Equal(t, "stats", f.Store.Stats(), dedup.Stats{})
}

// If it were blamed while its predecessors are undone, it could be parked ahead of them.
func stuckMessageIsNotBlamedAheadOfOthers(t *testing.T, f *Fixture) {
	var timeOut context.CancelFunc
	h := f.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		if m.ID() == "a3" {
			timeOut()
			return ctx.Err()
		}
		return Record(ctx, tx, m)
	})
	run := Messages("a1 a2 a3 a4")
	for range run {
		ctx, cancel := context.WithCancel(t.Context())
		timeOut = cancel
		done, err := Handle(ctx, h, run)
		cancel()
		if run = run[done:]; !errors.Is(err, dedup.ErrUnavailable) {
			WantError(t, err, context.Canceled)
			Equal(t, "blamed", run[0].ID(), "a3")
			f.WantEffects("a1 a2")
			return
		}
	}
	t.Fatal("the stuck message was never singled out")
}

func overlongTopicIsRefused(t *testing.T, f *Fixture) {
	h, run := f.Handler(Record), Messages("a1 a2")
	endless := consumer.NewMessage(kafka.Message{Topic: strings.Repeat("x", dedup.MaxScopeBytes+1)}, "a1", 1)
	done, err := Handle(t.Context(), h, append(run, endless))
	Equal(t, "done", done, len(run))
	WantError(t, err, dedup.ErrTooLarge, "topic")
	WantError(t, h.Park(t.Context(), endless, err), consumer.ErrCannotPark)
}

// The run takes three statements to claim, and the last of them meets no copy.
func copiesAreFoundAnywhereInALongRun(t *testing.T, f *Fixture) {
	var applied []string
	h := f.Store.BatchHandler(func(_ context.Context, tx *sqldedup.Tx, fresh []*consumer.Message) error {
		tx.AfterCommit(func() {
			for _, m := range fresh {
				applied = append(applied, m.ID())
			}
		})
		return nil
	})
	want := []string{"a1007", "a1500"}
	Deliver(t, h, Messages(strings.Join(want, " ")))
	var run []string
	for i := 1900; i > 1000; i-- {
		if run = append(run, fmt.Sprint("a", i)); i != 1007 && i != 1500 {
			want = append(want, run[len(run)-1])
		}
	}
	Deliver(t, h, Messages(strings.Join(run, " ")+" a1900 a1001=99"))
	Equal(t, "applied", applied, want)
	Equal(t, "stats", f.Store.Stats(), dedup.Stats{Applied: 900, Duplicates: 3, Conflicts: 1})
}

func transactionsAreSharedUpToMaxBatch(t *testing.T, f *Fixture) {
	f.Reopen(sqldedup.Config{MaxBatch: 3})
	var (
		last  *sqldedup.Tx
		sizes []int
	)
	h := f.Handler(func(_ context.Context, tx *sqldedup.Tx, _ *consumer.Message) error {
		if tx != last {
			last, sizes = tx, append(sizes, 0)
		}
		sizes[len(sizes)-1]++
		return nil
	})
	Deliver(t, h, Messages("a1 a2 a3 a4 b1"))
	want := []int{3, 2}
	if f.database.Isolation == sql.LevelRepeatableRead && !f.Batch {
		want = []int{1, 1, 1, 1, 1}
	}
	Equal(t, "messages in each transaction", sizes, want)
	Equal(t, "pace", h.Pace().MaxRun, want[0])
}

func replayGetsLongRunsButTheHandlerDoesNot(t *testing.T, f *Fixture) {
	var list strings.Builder
	for i := range 500 {
		fmt.Fprint(&list, " a", i)
	}
	run := Messages(list.String())
	old, fresh := run[:100], run[100:]
	Deliver(t, f.Store.BatchHandler(func(context.Context, *sqldedup.Tx, []*consumer.Message) error { return nil }), old)

	var sizes []int
	h := f.Store.BatchHandler(func(_ context.Context, _ *sqldedup.Tx, fresh []*consumer.Message) error {
		sizes = append(sizes, len(fresh))
		return nil
	})
	Deliver(t, h, old)
	Equal(t, "pace in a replay", h.Pace().MaxRun, len(fresh))
	Deliver(t, h, fresh)
	Equal(t, "the first batch is shorter than that", sizes[0] < len(fresh), true)
	Equal(t, "stats", f.Store.Stats(), dedup.Stats{Applied: 500, Duplicates: 100})
}

func slowHandlerGivesBackItsClaims(t *testing.T, f *Fixture) {
	Must(t, f.Handler(Record).Park(t.Context(), Messages("p1")[0], consumer.Permanent(errDownstream)))
	f.Reopen(sqldedup.Config{MaxTxTime: time.Nanosecond})
	h, run := f.Handler(Record), Messages("a1 a2 p2 a1=99 a2 b1")
	done, err := Handle(t.Context(), h, run)
	Must(t, err)
	Equal(t, "done in one call", done, 1)
	f.WantParked("p1")
	Equal(t, "conflicts", len(f.conflicts()), 0)
	Equal(t, "pace", h.Pace().MaxRun, 1)

	Deliver(t, h, run[done:])
	f.WantEffects("a1 a2 b1")
	f.WantParked("p1 p2")
	Equal(t, "stats", f.Store.Stats(), dedup.Stats{Applied: 3, Duplicates: 1, Conflicts: 1, Parked: 1})
}
