package sqlcontract

import (
	"context"
	"fmt"
	"sync"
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
