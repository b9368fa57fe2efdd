package consumer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/onceward/onceward/consumer/internal/schedule"
)

// repaceInterval is how often a handler whose Pace holds work back is asked
// again. If its calls are stuck, nothing else would give it the chance to take more.
const repaceInterval = 100 * time.Millisecond

var errGoexit = errors.New("the handler called runtime.Goexit")

// shift is one call of Run, and its workers.
type shift struct {
	consumer  *Consumer
	runner    *runner
	scheduler *schedule.Scheduler[*Message]
	handler   Handler
	policy    policy
	log       failureLog
	ended     <-chan struct{} // Run's context
	values    context.Context // the same without its end
	failed    chan struct{}

	// Guarded by Consumer.mu.
	calls    context.Context // for the handler; runner.abort replaces it
	cancel   context.CancelFunc
	idle     sync.Cond
	asleep   int  // workers that wait on idle
	waking   bool // one of them has been signalled
	busy     int
	alarm    *time.Timer // for the next retry
	repace   *time.Timer // for asking Pace again, while heldBack
	heldBack bool
	stopping bool
	err      error
}

func newShift(ctx context.Context, r *runner, h Handler) *shift {
	c := r.consumer
	s := &shift{
		consumer:  c,
		runner:    r,
		scheduler: r.scheduler,
		handler:   h,
		policy:    policy{maxAttempts: c.config.MaxAttempts, parkAfter: c.config.ParkAfter},
		log:       failureLog{logger: c.config.Logger},
		ended:     ctx.Done(),
		values:    context.WithoutCancel(ctx),
		failed:    make(chan struct{}),
	}
	s.idle.L = &c.mu
	s.calls, s.cancel = context.WithCancel(s.values)
	s.alarm = time.AfterFunc(0, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if !s.stopping {
			s.scheduler.Release(c.clock())
			s.setAlarm()
			s.recruit()
		}
	})
	s.repace = time.AfterFunc(repaceInterval, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		s.heldBack = false
		s.recruit()
	})
	return s
}

func (s *shift) setAlarm() {
	if due, ok := s.scheduler.NextDue(); ok {
		s.alarm.Reset(due - s.consumer.clock())
	}
}

// fail ends Run with err, unless it has an error already.
func (s *shift) fail(err error) {
	if s.err == nil {
		s.err, s.stopping = err, true
		close(s.failed)
	}
}

// recruit wakes one worker if there is work, and that one wakes the next once it
// has its own. Waking all at once would have most of them find nothing.
func (s *shift) recruit() {
	if s.asleep > 0 && !s.waking && s.scheduler.Ready() {
		s.waking = true
		s.idle.Signal()
	}
}

// work is a worker. It takes the lock once for each run, to settle it and take the next.
func (s *shift) work() {
	c := s.consumer
	var run schedule.Run[*Message]
	var inHandler bool
	defer func() {
		if inHandler {
			c.mu.Lock()
			defer c.mu.Unlock()
			s.settle(&run, &outcome{fatal: blame(run.Items[0], errGoexit)})
		}
	}()

	c.mu.Lock()
	for s.next(&run) {
		ctx := s.calls
		c.mu.Unlock()
		inHandler = true
		out := s.attempt(ctx, run.Items)
		inHandler = false
		c.mu.Lock()
		if notes := s.settle(&run, &out); len(notes) > 0 {
			c.mu.Unlock()
			s.log.write(notes)
			c.mu.Lock()
		}
	}
	c.mu.Unlock()
}

// next waits for a run, and returns false when the shift is over.
func (s *shift) next(run *schedule.Run[*Message]) bool {
	c := s.consumer
	for !s.over() {
		if s.scheduler.Ready() && c.mayStart() {
			if pace := s.handler.Pace(); pace.Workers <= 0 || s.busy < pace.Workers {
				s.scheduler.Take(run, pace.Run)
				if s.busy++; s.busy != pace.Workers {
					s.recruit()
				} else {
					s.holdBack()
				}
				return true
			}
			s.holdBack()
		}
		s.asleep++
		s.idle.Wait()
		s.asleep--
		s.waking = false
	}
	return false
}

func (s *shift) holdBack() {
	if !s.heldBack {
		s.heldBack = true
		s.repace.Reset(repaceInterval)
	}
}

// over looks at the contexts itself, so that a handler which cancels Run's is not called again.
func (s *shift) over() bool {
	select {
	case <-s.ended:
		return true
	default:
		return s.stopping || s.consumer.halted.Err() != nil
	}
}

// settle acts on the outcome of a run, and returns what to log.
func (s *shift) settle(run *schedule.Run[*Message], out *outcome) (notes []note) {
	c := s.consumer
	if out.fatal != nil {
		s.fail(out.fatal)
	}
	var finished, delayed bool
	s.scheduler.Settle(run, func(i int) schedule.Verdict {
		m := run.Items[i]
		if out.succeeded(i) {
			finished = m.claim.finish(m)
			if out.parked != nil {
				notes = append(notes, noteOf(m, parkedNote, out.parked))
			}
			return schedule.Verdict{Finished: true}
		}
		delay, n := s.afterFailure(m, out, i)
		if n.err != nil {
			notes = append(notes, n)
		}
		if delay <= 0 {
			return schedule.Verdict{}
		}
		delayed = true
		return schedule.Verdict{NotBefore: c.clock() + min(delay, longestDelay)}
	})
	if finished {
		c.member.CommitSoon()
	}
	if delayed {
		s.setAlarm()
	}
	if s.busy--; s.busy == 0 {
		s.runner.rested.broadcast()
	}
	return notes
}
