// Package wake has the two ways in which the clients' goroutines wait for each
// other: a Signal for one loop, and a Cond for any number of callers.
package wake

import "context"

// Signal wakes one goroutine. Raises that it has not yet received merge into one.
type Signal chan struct{}

// NewSignal returns one that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never waits, and does nothing if s is nil.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait reports whether s was raised before ctx ended.
func (s Signal) Wait(ctx context.Context) bool {
	select {
	case <-s:
		return true
	case <-ctx.Done():
		return false
	}
}
