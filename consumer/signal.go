package consumer

import (
	"context"
	"sync"
)

// signal is a condition variable whose waits can be cancelled. All calls are
// made with one mutex held. The zero value is ready.
type signal struct{ fired chan struct{} }

func (s *signal) broadcast() {
	if s.fired != nil {
		close(s.fired)
		s.fired = nil
	}
}

// await returns nil once done is true, or else ctx's error. It releases mu while it waits.
func (s *signal) await(ctx context.Context, mu *sync.Mutex, done func() bool) error {
	for !done() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if s.fired == nil {
			s.fired = make(chan struct{})
		}
		fired := s.fired
		mu.Unlock()
		select {
		case <-fired:
		case <-ctx.Done():
		}
		mu.Lock()
	}
	return nil
}
