package sqldedup

import (
	"context"
	"sync"
	"time"
)

// roomInterval is how often a busy handler asks how many connections the server has left.
const roomInterval = 250 * time.Millisecond

// room keeps a handler's workers from taking the server's last connections.
type room struct {
	store *Store

	mu     sync.Mutex
	next   time.Time
	warned bool
}

// check limits the workers of p, if a look is due and another call is in progress.
func (r *room) check(ctx context.Context, p *pacer) {
	s := r.store
	if s.dialect.spareConnections == nil || !r.mu.TryLock() {
		return
	}
	defer r.mu.Unlock()
	if time.Now().Before(r.next) || p.busy() == 0 {
		return
	}
	spare, err := s.dialect.spareConnections(ctx)
	if r.next = time.Now().Add(roomInterval); err != nil {
		return // the transaction that follows reports an outage, if this is one
	}
	if spare <= 0 && !r.warned {
		r.warned = true
		s.config.Logger.WarnContext(ctx, "the database is short of connections, so the handler runs fewer transactions at once")
	}
	p.allow(s.db.Stats().Idle, spare)
}
