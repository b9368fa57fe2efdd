package server

import (
	"context"
	"time"
)

// Drain returns once each request that has been begun is answered, or its
// connection has ended, or ctx has. It waits for no later request, nor for a follower's.
func (s *Server) Drain(ctx context.Context) {
	l := s.serving.Load()
	if l == nil {
		return
	}
	due := map[*conn]int64{}
	l.mu.Lock()
	for c := range l.conns {
		if !c.feed.open.Load() {
			due[c] = c.begun.Load()
		}
	}
	l.mu.Unlock()
	for c, begun := range due {
		for c.retired.Load() < begun && c.ctx.Err() == nil {
			select {
			case <-time.After(time.Millisecond): // polled, so that answers need not signal for the sake of one Drain
			case <-ctx.Done():
				return
			}
		}
	}
}
