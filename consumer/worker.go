package consumer

import (
	"context"
	"time"

	"github.com/onceward/onceward/consumer/internal/schedule"
)

// worker is one goroutine of a shift. Consumer.mu guards it.
type worker struct {
	run   schedule.Run[*Message] // empty between calls of the handler
	since time.Duration          // when the present call began
	calls int                    // that have ended

	// One context serves call after call until it is cancelled, since a context
	// and a timer for each would cost more than a fast handler does.
	ctx  context.Context
	stop context.CancelCauseFunc
}

// begin is Consumer.mayStart, and notes the time.
func (w *worker) begin(c *Consumer) bool {
	w.since = c.clock()
	return w.since < c.lease
}

// context returns the one for the next call.
func (w *worker) context(values context.Context) context.Context {
	if w.ctx == nil {
		w.ctx, w.stop = context.WithCancelCause(values)
	}
	return w.ctx
}

// cancel ends the context of the present call.
func (w *worker) cancel(cause error) {
	if w.ctx != nil {
		w.stop(cause)
		w.ctx = nil
	}
}

// cancelSlowCalls enforces MaxProcessingTime, and sets the watchdog for the next call that can reach it.
func (s *shift) cancelSlowCalls() {
	c := s.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.runner.shift != s {
		return
	}
	now, next := c.clock(), c.config.MaxProcessingTime
	for _, w := range s.workers {
		if len(w.run.Items) == 0 {
			continue
		}
		if left := w.since + c.config.MaxProcessingTime - now; left > 0 {
			next = min(next, left)
		} else {
			w.cancel(ErrTooSlow)
		}
	}
	s.watchdog.Reset(next)
}
