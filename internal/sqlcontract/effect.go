package sqlcontract

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/sqldedup"
)

func effectTests() []test {
	return []test{
		{"CallIsMadeOnlyForFreshMessages", once(callIsMadeOnlyForFreshMessages)},
		{"RepeatedCallIsToldAndKeepsItsKey", once(repeatedCallIsToldAndKeepsItsKey)},
		{"ContentThatWasCalledOwnsItsID", once(contentThatWasCalledOwnsItsID)},
		{"OverlappingCallsAreRecordedOnce", once(overlappingCallsAreRecordedOnce)},
		{"WorkersShareTransactionsButNoFailure", workersShareTransactionsButNoFailure},
	}
}

// provider notes the calls of an EffectHandler.
type provider struct {
	// during, if not nil, gives the call's error.
	during func(m *consumer.Message) error
	// recordErr is what recording returns.
	recordErr error

	mu    sync.Mutex
	calls []string
	keys  map[string]bool
}

func (p *provider) handler(f *Fixture) consumer.Handler {
	return f.Store.EffectHandler(func(_ context.Context, effect sqldedup.Effect, m *consumer.Message) ([]byte, error) {
		p.mu.Lock()
		if p.keys == nil {
			p.keys = make(map[string]bool)
		}
		p.calls, p.keys[effect.IdempotencyKey] = append(p.calls, fmt.Sprint(m.ID(), " ", effect.MayHaveRun)), true
		p.mu.Unlock()
		if p.during != nil {
			if err := p.during(m); err != nil {
				return nil, err
			}
		}
		return fmt.Appendf(nil, "%s:%s", m.ID(), m.Value), nil
	}, func(_ context.Context, tx *sqldedup.Tx, _ *consumer.Message, result []byte) error {
		Buffer(tx, result)
		return p.recordErr
	})
}

func callIsMadeOnlyForFreshMessages(t *testing.T, f *Fixture) {
	p := &provider{during: func(*consumer.Message) error {
		Equal(t, "connections in use during the call", f.DB.Stats().InUse, 0)
		return nil
	}}
	h, run := p.handler(f), Messages("p1 a1=10 a1=10 a1=99 p2 a1=20")
	run[5].Topic = "refunds"
	Must(t, h.Park(t.Context(), run[0], consumer.Permanent(errDownstream)))
	Deliver(t, h, run)
	f.WantParked("p1 p2")
	Equal(t, "stats", f.Store.Stats(), dedup.Stats{Applied: 2, Duplicates: 2, Conflicts: 1, Parked: 2})

	f.Reopen(sqldedup.Config{Name: "shipping"})
	Deliver(t, p.handler(f), run[1:2])
	f.WantEffects("a1:10 a1:20 a1:10")
	Equal(t, "calls", p.calls, []string{"a1 false", "a1 false", "a1 false"})
	Equal(t, "different keys", len(p.keys), 3)
	Equal(t, "rows left", f.Rows("SELECT id FROM onceward_calls"), nil)
}

func repeatedCallIsToldAndKeepsItsKey(t *testing.T, f *Fixture) {
	p, run := &provider{during: func(*consumer.Message) error { return errDownstream }}, Messages("a1=10 a2=20")
	_, err := Handle(t.Context(), p.handler(f), run)
	WantError(t, err, errDownstream)

	f.Reopen(sqldedup.Config{})
	p.during, p.recordErr = nil, errDownstream
	h := p.handler(f)
	_, err = Handle(t.Context(), h, run)
	WantError(t, err, errDownstream)
	Must(t, h.Park(t.Context(), run[0], err))
	Deliver(t, h, run)

	p.recordErr = nil
	f.MaintainUntil(f.drained, h)
	f.WantEffects("a1:10 a2:20")
	Equal(t, "calls", p.calls, []string{"a1 false", "a1 true", "a1 true", "a2 false"})
	Equal(t, "different keys", len(p.keys), 2)
}

// Otherwise 99 would be recorded where the provider has charged 10.
func contentThatWasCalledOwnsItsID(t *testing.T, f *Fixture) {
	p, run := &provider{during: func(*consumer.Message) error { return errDownstream }}, Messages("a1=10 a1=99")
	h := p.handler(f)
	_, err := Handle(t.Context(), h, run[:1])
	WantError(t, err, errDownstream)
	p.during = nil
	Must(t, h.Park(t.Context(), run[1], errDownstream))
	Deliver(t, h, run[1:])
	Deliver(t, h, run[:1])
	f.WantEffects("a1:10")
	f.WantParked("")
	Equal(t, "conflicts", len(f.conflicts()), 1)
}

func overlappingCallsAreRecordedOnce(t *testing.T, f *Fixture) {
	p, run := new(provider), Messages("a1=10")
	former, owner := p.handler(f), p.handler(f)
	p.during = func(*consumer.Message) error {
		p.during = nil
		Deliver(t, owner, run)
		return nil
	}
	Deliver(t, former, run)
	f.WantEffects("a1:10")
	Equal(t, "calls", p.calls, []string{"a1 false", "a1 true"})
}

// In each round, workers have one message each: fresh ones, of which one fails to be
// recorded, and a duplicate, a conflict and one that belongs behind a parked message.
func workersShareTransactionsButNoFailure(t *testing.T, d Database) {
	const fresh = "abcdef"
	type idKey struct{}
	var (
		f       = New(t, d)
		mu      sync.Mutex
		calls   []string
		sharers = make(map[*sqldedup.Tx]int)
		spoilt  atomic.Bool
		calling sync.WaitGroup
	)
	h := f.Store.EffectHandler(func(_ context.Context, effect sqldedup.Effect, m *consumer.Message) ([]byte, error) {
		mu.Lock()
		calls = append(calls, fmt.Sprint(m.ID(), " ", effect.MayHaveRun))
		mu.Unlock()
		calling.Done()
		calling.Wait()
		return []byte(m.ID()), nil
	}, func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message, result []byte) error {
		if id := ctx.Value(idKey{}); id != nil && id != m.ID() {
			t.Errorf("%s is recorded under the context of %s", m.ID(), id)
		}
		if err := Write(ctx, tx, string(result)); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		if sharers[tx]++; m.Key[0] == 'c' {
			spoilt.Store(spoilt.Load() || sharers[tx] > 1)
			return errDownstream
		}
		return nil
	})
	Must(t, h.Park(t.Context(), Messages("p")[0], consumer.Permanent(errDownstream)))
	calling.Add(1)
	Deliver(t, h, Messages("x"))

	shares, rounds := d.Isolation == sql.LevelDefault, int64(0)
	wantCalls, wantEffects := []string{"x false"}, []string{"x"}
	Await(t, func() bool {
		rounds++
		list := fmt.Sprintf("x x=%d p%[1]d", rounds)
		for _, key := range fresh {
			id := fmt.Sprintf("%c%d", key, rounds)
			if list, wantCalls = list+" "+id, append(wantCalls, id+" false"); key != 'c' {
				wantEffects = append(wantEffects, id)
			}
		}
		calling.Add(len(fresh))
		var workers sync.WaitGroup
		for _, m := range Messages(list) {
			workers.Go(func() {
				_, err := Handle(context.WithValue(t.Context(), idKey{}, m.ID()), h, []*consumer.Message{m})
				if failing := m.Key[0] == 'c'; failing && !errors.Is(err, errDownstream) || !failing && err != nil {
					t.Errorf("%s: %v", m.ID(), err)
				}
			})
		}
		workers.Wait()
		return spoilt.Load() || !shares
	})
	sorted := func(list []string) []string { return slices.Sorted(slices.Values(list)) }
	Equal(t, "a transaction was shared", spoilt.Load(), shares)
	Equal(t, "calls", sorted(calls), sorted(wantCalls))
	Equal(t, "effects", sorted(f.Effects()), sorted(wantEffects))
	Equal(t, "stats", f.Store.Stats(),
		dedup.Stats{Applied: int64(len(wantEffects)), Duplicates: rounds, Conflicts: rounds, Parked: 1 + rounds})
	Equal(t, "calls not recorded", len(f.Rows("SELECT id FROM onceward_calls")), int(rounds))
}
