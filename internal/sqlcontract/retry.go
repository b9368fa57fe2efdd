package sqlcontract

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
)

func retryTests() []test {
	return []test{
		{"FailingKeyDrainsInOrderUnaided", bothHandlers(failingKeyDrainsInOrderUnaided)},
		{"PermanentFailureWaitsForAPerson", bothHandlers(permanentFailureWaitsForAPerson)},
		{"RetryAfterIsHeededAndIsNoAttempt", once(retryAfterIsHeededAndIsNoAttempt)},
		{"RetriesLeaveOtherTopicsAlone", once(retriesLeaveOtherTopicsAlone)},
		{"StuckRetryIsCancelled", once(stuckRetryIsCancelled)},
		{"SlowRetriesKeepTheRestParked", once(slowRetriesKeepTheRestParked)},
	}
}

func failingKeyDrainsInOrderUnaided(t *testing.T, f *Fixture) {
	var healed atomic.Bool
	fn := func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		if healed.Load() {
			return Record(ctx, tx, m)
		}
		return failing("a1", errDownstream)(ctx, tx, m)
	}
	h, run := f.Handler(fn), Messages("a1 a2 b1 a3 b2 a4")
	Must(t, h.Park(t.Context(), run[0], context.DeadlineExceeded))
	Deliver(t, h, run[1:3])
	f.MaintainUntil(func() bool {
		Deliver(t, h, run[3:5])
		return f.parked()[0].Attempts > 3
	}, h)
	f.WantEffects("b1 b2")
	f.WantParked("a1 a2 a3")
	Equal(t, "reason", f.parked()[0].Reason, errDownstream.Error())

	healed.Store(true)
	f.Reopen(sqldedup.Config{})
	h = f.Handler(fn)
	f.MaintainUntil(func() bool { return f.Store.Stats().Applied == 3 }, h)
	Deliver(t, h, run)
	f.WantEffects("b1 b2 a1 a2 a3 a4")
	f.WantParked("")
	Equal(t, "stats", f.Store.Stats(), dedup.Stats{Applied: 4, Duplicates: 5})
}

func permanentFailureWaitsForAPerson(t *testing.T, f *Fixture) {
	h := f.Handler(failing("b2", consumer.Permanent(errDownstream)))
	run := Messages("a1 b1 c1 a2 b2 b3 c2 c3")
	run[6] = consumer.NewMessage(run[6].Message, "", 1)
	Must(t, h.Park(t.Context(), run[0], consumer.Permanent(errDownstream)))
	Must(t, h.Park(t.Context(), run[1], errDownstream))
	Must(t, h.Park(t.Context(), run[2], errDownstream))
	Deliver(t, h, run[3:])
	f.MaintainUntil(func() bool {
		parked := f.parked()
		return len(parked) == 6 && parked[2].ID == "b2" && parked[2].Permanent
	}, h)

	// A key that falls due later shows that Maintain has passed the others over.
	h = f.Handler(Record)
	Must(t, h.Park(t.Context(), Messages("d1")[0], errDownstream))
	f.MaintainUntil(func() bool { return len(f.parked()) <= 6 }, h)
	Equal(t, "number of effects", len(f.Effects()), 3)
	var blockers []bool
	for _, p := range f.parked() {
		blockers = append(blockers, p.Permanent)
	}
	Equal(t, "permanent, of a1 a2 b2 b3 c2 c3", blockers, []bool{true, false, true, false, true, false})
}

func retryAfterIsHeededAndIsNoAttempt(t *testing.T, f *Fixture) {
	var calls atomic.Int64
	h := f.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		if m.ID() != "a1" {
			return Record(ctx, tx, m)
		}
		calls.Add(1)
		return consumer.RetryAfter(time.Hour, errDownstream)
	})
	run := Messages("a1 b1")
	Must(t, h.Park(t.Context(), run[0], context.DeadlineExceeded))
	f.MaintainUntil(func() bool { return f.parked()[0].Reason == errDownstream.Error() }, h)
	Must(t, h.Park(t.Context(), run[1], consumer.RetryAfter(100*time.Millisecond, nil)))
	before := calls.Load()
	f.MaintainUntil(func() bool { return len(f.parked()) == 1 }, h)
	Equal(t, "calls", calls.Load(), before)
	Equal(t, "attempts", f.parked()[0].Attempts, 1)
}

func retriesLeaveOtherTopicsAlone(t *testing.T, f *Fixture) {
	h, run := f.Handler(Record), Messages("a1 b1")
	run[0].Topic = "refunds"
	Must(t, h.Park(t.Context(), run[0], errDownstream))
	// It falls due later, so by its turn Maintain has passed the other over.
	Must(t, h.Park(t.Context(), run[1], consumer.RetryAfter(50*time.Millisecond, nil)))
	f.MaintainUntil(func() bool { return len(f.parked()) <= 1 }, h)
	f.WantEffects("b1")
	f.WantParked("a1")
}

func stuckRetryIsCancelled(t *testing.T, f *Fixture) {
	f.Reopen(sqldedup.Config{RetryTimeout: 100 * time.Millisecond})
	h := f.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
		if m.Attempt() == 2 {
			<-ctx.Done()
			return ctx.Err()
		}
		return Record(ctx, tx, m)
	})
	Must(t, h.Park(t.Context(), Messages("a1")[0], errDownstream))
	f.MaintainUntil(f.drained, h)
	f.WantEffects("a1")
}

func slowRetriesKeepTheRestParked(t *testing.T, f *Fixture) {
	f.Reopen(sqldedup.Config{MaxTxTime: time.Nanosecond})
	h, run := f.Handler(Record), Messages("a1 a2 a3")
	Must(t, h.Park(t.Context(), run[0], errDownstream))
	Deliver(t, h, run)
	f.MaintainUntil(f.drained, h)
	f.WantEffects("a1 a2 a3")
}
