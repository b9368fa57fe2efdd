package sqldedup

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// gatherTime is the longest that a message waits for others to share a transaction with.
	gatherTime = 5 * time.Millisecond
	// partyTime is how long the user's function should take for one party, whose
	// members wait for one another. A slower one gets a transaction for each message.
	partyTime = 10 * time.Millisecond
)

// gatherer lets workers that have one message each share a transaction: those that
// come while one is in progress form the next. If that fails, each goes on alone,
// so that no error reaches a message that it does not belong to.
type gatherer struct {
	handler *handler
	courier *courier

	mu sync.Mutex
	// open, if not nil, is the party that takes newcomers.
	open *party
	// running counts the parties that are closed and have not ended.
	running int
}

// party is the messages of one transaction. The worker of the first runs it.
type party struct {
	entries  []*entry
	contexts []context.Context

	closed, ended chan struct{}
	// done is how many of entries have committed. It is set before ended is closed.
	done int
}

func (h *handler) newGatherer() *gatherer {
	s := h.store
	pacer := newPacer(s.config.MaxBatch, 1, min(partyTime, s.config.MaxTxTime))
	return &gatherer{handler: h, courier: &courier{store: s, apply: h.live.apply, margin: 1, pacer: pacer}}
}

// commit is commitRun for e.
func (g *gatherer) commit(ctx context.Context, e *entry) (span, error) {
	party, place := g.join(ctx, e)
	if party == nil {
		return g.handler.commitRun(ctx, []*entry{e})
	}
	if place > 0 {
		<-party.ended
	} else if got, err := g.lead(ctx, party); len(party.entries) == 1 {
		return got, err
	}
	if e.own = nil; place < party.done {
		return span{0, 1}, nil
	}
	return g.handler.commitRun(ctx, []*entry{e})
}

// join returns e's party and its place in that, or nil if it must go alone.
func (g *gatherer) join(ctx context.Context, e *entry) (joined *party, place int) {
	if g.handler.store.dialect.readsBind {
		return nil, 0
	}
	size := g.courier.pacer.pace(time.Now()).MaxRun
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open == nil {
		g.open = &party{closed: make(chan struct{}), ended: make(chan struct{})}
	}
	joined, place = g.open, len(g.open.entries)
	// A copy would pass for a duplicate of a message whose call is yet to be made.
	if slices.ContainsFunc(joined.entries, func(other *entry) bool { return other.key == e.key }) {
		return nil, 0
	}
	joined.entries, joined.contexts = append(joined.entries, e), append(joined.contexts, ctx)
	if g.running == 0 || len(joined.entries) >= size {
		g.closeOpen()
	}
	return joined, place
}

// closeOpen needs g.mu.
func (g *gatherer) closeOpen() {
	close(g.open.closed)
	g.open = nil
	g.running++
}

// lead runs party's transaction, which ends with the context of any member.
func (g *gatherer) lead(ctx context.Context, party *party) (span, error) {
	select {
	case <-party.closed:
	case <-time.After(gatherTime):
		g.mu.Lock()
		if g.open == party {
			g.closeOpen()
		}
		g.mu.Unlock()
	}
	defer g.end(party)
	if len(party.entries) > 1 {
		shared, cancel := context.WithCancel(ctx)
		defer cancel()
		for i, member := range party.contexts {
			defer context.AfterFunc(member, cancel)()
			own, cancelOwn := context.WithCancel(member)
			context.AfterFunc(shared, cancelOwn)
			party.entries[i].own = own
		}
		ctx = shared
	}
	got, err := g.handler.commitBy(ctx, g.courier, party.entries)
	if err == nil {
		party.done = got.end
	} else if len(party.entries) > 1 {
		g.courier.pacer.stumble()
	}
	return got, err
}

func (g *gatherer) end(party *party) {
	close(party.ended)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running--; g.running == 0 && g.open != nil {
		g.closeOpen()
	}
}
