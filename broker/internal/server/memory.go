package server

import (
	"context"
	"sync"
	"time"
)

const (
	// allowance is what a connection gets without waiting, so that heartbeats
	// and small writes pass however full the budget is.
	allowance = 32 << 10
	// modestAnswer is what a fetch gets while others hold half of the budget.
	modestAnswer = 1 << 20
	// patience is how long a connection may sit on more while the budget is spent.
	patience = time.Second
	// starvation is how long one waits before the largest holder is closed, whatever progress that shows.
	starvation = 3 * patience
)

// budget bounds the bytes held for clients. Once it is spent, connections wait
// for more, and those that give nothing back are closed. A grant may overdraw
// it, so that no request is too large to be served alone.
type budget struct {
	limit int64

	mu      sync.Mutex
	used    int64                 // beyond the allowances
	debtors map[*account]struct{} // those beyond their allowance
	freed   chan struct{}         // nil unless someone waits
}

// account is a connection's share. A peer's is nil, and has no limit.
type account struct {
	*budget
	ctx context.Context
	end context.CancelCauseFunc

	held int64
	// since is when it last passed its allowance, or gave something back.
	since time.Time
}

// hold is the memory of one request or answer.
type hold struct {
	*account
	size int64
}

func newBudget(limit int64) *budget {
	return &budget{limit: limit, debtors: map[*account]struct{}{}}
}

// reserve waits until the hold may have size bytes, and reports false if the connection ends first.
func (h *hold) reserve(size int) bool {
	if h.account == nil {
		return true
	}
	for since := (time.Time{}); ; {
		h.mu.Lock()
		more := int64(size) - h.size
		if more <= 0 || h.held+more <= allowance || h.used-h.size < h.limit {
			h.change(more)
			h.mu.Unlock()
			return true
		}
		if since.IsZero() {
			since = time.Now()
		}
		h.evict(time.Since(since) > starvation)
		if h.freed == nil {
			h.freed = make(chan struct{})
		}
		freed := h.freed
		h.mu.Unlock()
		select {
		case <-freed:
		case <-time.After(patience / 4):
		case <-h.ctx.Done():
			return false
		}
	}
}

// ration is reserve for an answer that may as well be shorter. It leaves half of
// the budget to modest ones, so that a few slow readers do not spend it and get
// each other closed. It never shrinks the hold, and then takes no lock.
func (h *hold) ration(size int) (granted int, ok bool) {
	if h.account == nil || h.size >= int64(size) {
		return size, true
	}
	h.mu.Lock()
	if h.used-h.size < h.limit/2 {
		h.change(int64(size) - h.size)
	} else {
		size = min(size, max(int(h.size), modestAnswer))
	}
	h.mu.Unlock()
	return size, h.size >= int64(size) || h.reserve(size)
}

// set accounts for memory that is there already, or is no longer.
func (h *hold) set(size int) {
	if h.account == nil || h.size == int64(size) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.change(int64(size) - h.size); h.used-h.size > h.limit {
		h.evict(false)
	}
}

// release ends the hold, which counts as progress of its connection.
func (h *hold) release() {
	if h.account == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.change(-h.size); h.debt() > 0 {
		h.since = time.Now()
	}
}

func (h *hold) change(by int64) {
	h.size += by
	h.add(by)
}

func (a *account) debt() int64 { return max(0, a.held-allowance) }

func (a *account) add(bytes int64) {
	before := a.debt()
	a.held += bytes
	a.used += a.debt() - before
	switch was, is := before > 0, a.debt() > 0; {
	case is && !was:
		a.debtors[a], a.since = struct{}{}, time.Now()
	case was && !is:
		delete(a.debtors, a)
	}
	if bytes < 0 && a.freed != nil {
		close(a.freed)
		a.freed = nil
	}
}

// close gives back all, once nothing uses the account.
func (a *account) close() {
	if a != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.add(-a.held)
	}
}

// evict closes one connection, unless those that were closed already will free
// enough. It takes the largest that is stuck, or for a starving caller the
// largest of all, but none whose share is too small to matter.
func (b *budget) evict(starving bool) {
	var victim *account
	owed, now := b.used, time.Now()
	for a := range b.debtors {
		if a.ctx.Err() != nil {
			owed -= a.debt()
		} else if (starving || now.Sub(a.since) > patience) && (victim == nil || a.held > victim.held) {
			victim = a
		}
	}
	if victim != nil && owed >= b.limit && 2*victim.debt() >= owed/int64(len(b.debtors)) {
		victim.end(offencef("it sat on %d bytes while others waited for the node's %d", victim.held, b.limit))
	}
}
