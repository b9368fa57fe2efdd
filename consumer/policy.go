package consumer

import (
	"errors"
	"time"

	"github.com/onceward/onceward/internal/handling"
	"github.com/onceward/onceward/internal/retry"
)

const (
	firstBackoff   = 10 * time.Millisecond
	longestBackoff = 5 * time.Second
	// longestDelay caps RetryAfter, and keeps sums of durations from overflowing.
	longestDelay = 365 * 24 * time.Hour
)

// trouble is the history of a message that has failed.
type trouble struct {
	backoff *retry.Backoff
	failing bool
	since   time.Duration // of the first failure, or the last refusal to park
	alone   bool          // it would spoil a run, so it gets its own
	park    error         // if set, the next call is to Park, with this cause
}

func (m *Message) troubled() *trouble {
	if m.trouble == nil {
		m.trouble = &trouble{backoff: retry.New(firstBackoff, longestBackoff)}
	}
	return m.trouble
}

// policy decides what follows a failure. It changes only the message's attempt and trouble.
type policy struct {
	maxAttempts int
	parkAfter   time.Duration
}

// handleFailed returns how long m waits after Handle failed it with err.
func (p policy) handleFailed(m *Message, err error, now time.Duration) time.Duration {
	t := m.troubled()
	if !t.failing {
		t.failing, t.since = true, now
	}
	delay, uncounted := RetryDelay(err)
	if m.attempt, t.park = handling.Judge(err, m.attempt, p.maxAttempts); t.park == nil && now-t.since >= p.parkAfter {
		t.park = err
	}
	t.alone = t.alone || !uncounted || t.park != nil
	switch {
	case t.park != nil:
		return 0
	case delay > 0:
		return delay
	default:
		return t.backoff.NextBackOff()
	}
}

// parkFailed returns how long m waits after Park failed with err. It is stuck if
// it was given up and has nowhere to go.
func (p policy) parkFailed(m *Message, err error, now time.Duration) (delay time.Duration, stuck bool) {
	t, declined := m.trouble, errors.Is(err, ErrCannotPark)
	switch {
	case IsPermanent(t.park) && declined:
		m.trouble = nil // a later Run starts afresh, perhaps with a better handler
		return 0, true
	case IsPermanent(t.park):
		return t.backoff.NextBackOff(), false
	case declined:
		t.since = now
	}
	// Handle comes next even if Park may work later: an outage that fails both
	// is better ended by handling the message than by parking it.
	delay, _ = RetryDelay(t.park)
	t.park = nil
	if delay <= 0 {
		delay = t.backoff.NextBackOff()
	}
	return delay, false
}
