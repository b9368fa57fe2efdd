package producer

import (
	"container/list"
	"context"
	"fmt"
)

// room is what is left of Config.BufferBytes. Those who wait for it are served in
// order, so that small messages do not starve a large one. It needs p.mu.
type room struct {
	free    int64
	waiting list.List // of *claim
}

type claim struct {
	cost    int64
	granted chan struct{}
}

func (r *room) take(cost int64) bool {
	if cost > r.free || r.waiting.Len() > 0 {
		return false
	}
	r.free -= cost
	return true
}

func (r *room) release(cost int64) {
	r.free += cost
	for first := r.waiting.Front(); first != nil; first = r.waiting.Front() {
		c := first.Value.(*claim)
		if c.cost > r.free {
			return
		}
		r.free -= c.cost
		r.waiting.Remove(first)
		close(c.granted)
	}
}

// awaitRoom takes room, unless it fails. It needs p.mu, and lets go of it while it waits.
func (p *Producer) awaitRoom(ctx context.Context, cost int64) error {
	c := &claim{cost, make(chan struct{})}
	place := p.room.waiting.PushBack(c)
	p.mu.Unlock()
	select {
	case <-c.granted:
	case <-ctx.Done():
	case <-p.accepting.Done():
	}
	p.mu.Lock()
	select {
	case <-c.granted:
		return nil
	default:
	}
	p.room.waiting.Remove(place)
	p.room.release(0) // the next may need less
	if ctx.Err() == nil {
		return ErrClosed
	}
	return fmt.Errorf("all %d bytes of Config.BufferBytes are in use: %w", p.config.BufferBytes, whyEnded(ctx))
}
