package consumer

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/onceward/onceward/consumer/internal/schedule"
)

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
	tasks     sync.WaitGroup

	// Guarded by Consumer.mu.
	workers  []*worker   // are started as they are needed
	watchdog *time.Timer // for the next call that may reach MaxProcessingTime
	idle     sync.Cond
	asleep   int         // workers that wait on idle
	waking   bool        // one of them has been signalled, or a new one started
	busy     int         // calls of the handler
	taken    int         // messages in those
	alarm    *time.Timer // for the next retry
	repace   *time.Timer // for asking Pace again, while heldBack
	heldBack bool
	retrying bool // a message has failed since decodeBesideRetries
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
	if r.ordering == OrderByPartition {
		s.policy.parkAfter = math.MaxInt64 // parking would let the partition's other keys pass
	}
	s.watchdog = time.AfterFunc(c.config.MaxProcessingTime, s.cancelSlowCalls)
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
	switch {
	case s.waking || !s.hasWork():
	case s.asleep > 0:
		s.waking = true
		s.idle.Signal()
	case !s.stopping && len(s.workers) < cmp.Or(s.consumer.config.Workers, pacedWorkers):
		w := new(worker)
		s.waking, s.workers = true, append(s.workers, w)
		s.tasks.Go(func() { s.work(w) })
	}
}

func (s *shift) hasWork() bool { return s.scheduler.Ready() || s.consumer.supply.offered() }

// work is a worker. It takes the lock once for each run, to settle it and take the next.
func (s *shift) work(w *worker) {
	c := s.consumer
	var inHandler bool
	defer func() {
		if inHandler {
			c.mu.Lock()
			s.settle(w, &outcome{fatal: blame(w.run.Items[0], errGoexit)})
		}
		w.cancel(nil)
		c.mu.Unlock()
	}()

	c.mu.Lock()
	s.waking = false
	for s.next(w) {
		ctx := w.context(s.values)
		c.mu.Unlock()
		inHandler = true
		out := s.attempt(ctx, w.run.Items)
		inHandler = false
		c.mu.Lock()
		if notes := s.settle(w, &out); len(notes) > 0 {
			s.report(notes)
		}
	}
}

// report logs without holding c.mu.
func (s *shift) report(notes []note) {
	s.consumer.mu.Unlock()
	defer s.consumer.mu.Lock()
	s.consumer.count(notes)
	s.log.write(notes)
}

// next waits for a run, and returns false when the shift is over.
func (s *shift) next(w *worker) bool {
	c := s.consumer
	for !s.over() {
		if s.hasWork() {
			switch pace := s.handler.Pace(); {
			case s.busy >= s.limit(pace):
				s.holdBack()
			case s.isShort(pace) && c.decodeNext(), s.retrying && s.decodeBesideRetries():
				continue
			case s.fillsSoon(pace): // whoever is decoding takes the run, or wakes a worker
			case s.scheduler.Ready() && w.begin(c):
				s.scheduler.Take(&w.run, pace.MaxRun, s.share(pace))
				s.taken += len(w.run.Items)
				if s.busy++; s.busy < s.limit(pace) {
					s.recruit()
				} else {
					s.holdBack()
				}
				return true
			}
		}
		s.asleep++
		s.idle.Wait()
		s.asleep--
		s.waking = false
	}
	return false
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
func (s *shift) settle(w *worker, out *outcome) (notes []note) {
	c, run := s.consumer, &w.run
	if out.fatal != nil {
		s.fail(out.fatal)
	}
	var finished, delayed bool
	s.taken -= len(run.Items)
	s.scheduler.Settle(run, func(i int) schedule.Verdict {
		m := run.Items[i]
		if out.succeeded(i) {
			finished = m.claim.finish(m) || finished
			if out.parked != nil {
				notes = append(notes, noteOf(m, out.parkedAs, out.parked))
			}
			return schedule.Verdict{Finished: true}
		}
		s.retrying = true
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
	s.busy--
	w.calls++
	s.runner.rested.Broadcast()
	return notes
}
