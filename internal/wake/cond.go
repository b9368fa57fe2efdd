package wake

import (
	"context"
	"sync"
)

// Cond is a condition variable whose waits can be cancelled. All calls are
// made with one mutex held. The zero value is ready.
type Cond struct{ fired chan struct{} }

// Broadcast has every call of Await look again.
func (c *Cond) Broadcast() {
	if c.fired != nil {
		close(c.fired)
		c.fired = nil
	}
}

// Await returns nil once done is true, or else ctx's error. It releases mu while it waits.
func (c *Cond) Await(ctx context.Context, mu *sync.Mutex, done func() bool) error {
	for !done() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if c.fired == nil {
			c.fired = make(chan struct{})
		}
		fired := c.fired
		mu.Unlock()
		select {
		case <-fired:
		case <-ctx.Done():
		}
		mu.Lock()
	}
	return nil
}
