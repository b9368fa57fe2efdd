package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/handling"
)

// idleDelay keeps a handler that reaches no message at all from spinning.
const idleDelay = time.Millisecond

// outcome is what one call of the handler came to.
type outcome struct {
	results   []error // by message, or nil if err goes for all
	err       error
	parked    error  // the cause, if the call was to Park
	parkedAs  string // what to log if that succeeded
	cancelled bool   // by us, so a failure is not the message's fault
	fatal     error  // ends Run, and nothing counts as finished
}

func (o *outcome) result(i int) error {
	if o.results != nil {
		return o.results[i]
	}
	return o.err
}

func (o *outcome) succeeded(i int) bool { return o.fatal == nil && o.result(i) == nil }

// attempt calls Handle, or Park for a message that is due for it.
func (s *shift) attempt(ctx context.Context, run []*Message) (out outcome) {
	if t := run[0].trouble; t != nil && t.park != nil {
		out.parked, out.parkedAs = t.park, parkedNote
		out.err = handling.Guard(func() error { return s.handler.Park(ctx, run[0], t.park) })
		if letters := s.consumer.deadLetters; letters != nil && errors.Is(out.err, ErrCannotPark) && IsPermanent(t.park) {
			out.parkedAs, out.err = deadNote, letters.send(ctx, run[0], t.park)
		} else if s.consumer.transactional {
			out.parkedAs = deadNote
		}
	} else {
		out.err = handling.Guard(func() error {
			out.results = s.handler.Handle(ctx, slices.Clone(run))
			return nil
		})
	}
	tooSlow := ctx.Err() != nil && errors.Is(context.Cause(ctx), ErrTooSlow)
	out.cancelled = ctx.Err() != nil && !tooSlow
	switch {
	case out.results != nil && len(out.results) != len(run):
		out.fatal = fmt.Errorf("the handler returned %d results for %d messages", len(out.results), len(run))
	case tooSlow && out.parked == nil && out.err == nil:
		out.blameSlowness(run)
	case out.err != nil && len(run) > 1:
		// Any of them may have caused the panic. Each gets a run of its own to find out.
		for _, m := range run {
			m.troubled().alone = true
		}
		out.err = RetryAfter(0, out.err)
	case out.results != nil && !slices.ContainsFunc(out.results, func(err error) bool { return !errors.Is(err, ErrNotReached) }):
		out.results, out.err = nil, ErrNotReached
	}
	return out
}

// blameSlowness recasts the failures of a call that ran out of time. Only a
// message that had the time to itself counts an attempt, and none is given up for
// what its handler made of the cancellation.
func (o *outcome) blameSlowness(run []*Message) {
	o.results = slices.Clone(o.results)
	for i, err := range o.results {
		if err == nil {
			continue
		}
		run[i].troubled().alone = true
		_, uncounted := RetryDelay(err)
		if o.results[i] = fmt.Errorf("%w: %s", ErrTooSlow, err.Error()); uncounted || len(run) > 1 {
			o.results[i] = RetryAfter(0, o.results[i])
		}
	}
}

// afterFailure prepares the next attempt at m, which is message i of a run, and
// returns how long to wait for it. c.mu must be held.
func (s *shift) afterFailure(m *Message, out *outcome, i int) (delay time.Duration, n note) {
	if out.fatal != nil || out.cancelled {
		return 0, n
	}
	err, now := out.result(i), s.consumer.clock()
	switch {
	case out.parked == nil && errors.Is(err, ErrNotReached):
		if out.results == nil {
			return idleDelay, n
		}
		return 0, n
	case out.parked == nil:
		n = noteOf(m, retryNote, err)
		m.claim.noteFailure(m, err)
		delay = s.policy.handleFailed(m, err, now)
		if IsPermanent(m.trouble.park) {
			return delay, note{}
		}
		return delay, n
	}
	delay, stuck := s.policy.parkFailed(m, err, now)
	if stuck {
		s.fail(blame(m, fmt.Errorf("%w; it is not committed, as the %w", out.parked, err)))
	}
	if !errors.Is(err, ErrCannotPark) {
		n = noteOf(m, parkFailedNote, err)
		m.claim.noteFailure(m, err)
	}
	return delay, n
}
