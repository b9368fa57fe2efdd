// Package beat times a node's periodic work. Waking a process that sleeps costs more
// than any of that work, so whatever is in no hurry happens at the same moments.
package beat

import (
	"context"
	"time"
)

// Ticks is how many ticks make a beat, which is the period of a loop while all is calm.
const Ticks = 5

// Until returns the time to the next multiple of period. It passes over one that is
// very near, which a timer that has fired early was meant for.
func Until(period time.Duration) time.Duration {
	wait := period - time.Duration(time.Now().UnixNano())%period
	if wait < period/16 {
		wait += period
	}
	return wait
}

// Pacer paces a loop by ticks, or by beats while it is calm.
type Pacer struct{ stirred chan struct{} }

// NewPacer returns a Pacer for one loop.
func NewPacer() Pacer { return Pacer{make(chan struct{}, 1)} }

// Stir has the present or next Wait end within a tick. Any goroutine may call it.
func (p Pacer) Stir() {
	select {
	case p.stirred <- struct{}{}:
	default:
	}
}

// Wait returns after a tick, or at the next beat if calm, or when ctx ends.
func (p Pacer) Wait(ctx context.Context, tick time.Duration, calm bool) {
	var beat <-chan time.Time
	if calm {
		beat = time.After(Until(Ticks * tick))
		select {
		case <-beat:
			return
		case <-p.stirred:
		case <-ctx.Done():
		}
	}
	select {
	case <-beat:
	case <-time.After(tick):
	case <-ctx.Done():
	}
}

// longestLull is how many rounds in a row a Lull lets pass.
const longestLull = 9

// Lull spares a loop the rounds before which nothing has happened, but for one now and then.
type Lull struct {
	events uint64
	left   int
}

// Skips is asked before each round, with a count of the events that could give it work.
func (l *Lull) Skips(events uint64) bool {
	if events == l.events && l.left > 0 {
		l.left--
		return true
	}
	l.events, l.left = events, longestLull
	return false
}
