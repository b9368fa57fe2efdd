package consumer

import (
	"errors"
	"testing"
	"time"
)

func TestWhatFollowsAFailure(t *testing.T) {
	failure := errors.New("failure")
	const backoff = -1
	type step struct {
		at        time.Duration
		err       error
		delay     time.Duration
		attempt   int
		park      bool
		permanent bool
	}
	for name, steps := range map[string][]step{
		"failures count until MaxAttempts": {
			{err: failure, delay: backoff, attempt: 2},
			{err: failure, delay: backoff, attempt: 3},
			{err: failure, attempt: 3, park: true, permanent: true},
			{err: errors.New("from Park"), delay: backoff, attempt: 3, park: true, permanent: true},
		},
		"Permanent gives up at once": {{err: Permanent(failure), attempt: 1, park: true, permanent: true}},
		"RetryAfter does not count": {
			{err: RetryAfter(time.Second, failure), delay: time.Second, attempt: 1},
			{err: RetryAfter(0, failure), delay: backoff, attempt: 1},
			{err: RetryAfter(-1, nil), delay: backoff, attempt: 1},
		},
		"a minute of failures leads to Park, and a refusal starts another": {
			{at: time.Minute, err: failure, delay: backoff, attempt: 2},
			{at: 2 * time.Minute, err: RetryAfter(time.Second, failure), attempt: 2, park: true},
			{at: 2 * time.Minute, err: ErrCannotPark, delay: time.Second, attempt: 2},
			{at: 3*time.Minute - 1, err: RetryAfter(0, failure), delay: backoff, attempt: 2},
			{at: 3 * time.Minute, err: failure, attempt: 3, park: true},
		},
		"in an outage Handle and Park take turns": {
			{err: RetryAfter(0, failure), delay: backoff, attempt: 1},
			{at: time.Minute, err: RetryAfter(0, failure), attempt: 1, park: true},
			{at: time.Minute, err: errors.New("from Park"), delay: backoff, attempt: 1},
			{at: time.Minute, err: RetryAfter(0, failure), attempt: 1, park: true},
		},
	} {
		p, m := policy{maxAttempts: 3, parkAfter: time.Minute}, &Message{attempt: 1}
		for i, want := range steps {
			got := step{at: want.at, err: want.err}
			if m.troubled().park != nil {
				got.delay, _ = p.parkFailed(m, want.err, want.at)
			} else {
				got.delay = p.handleFailed(m, want.err, want.at)
			}
			if want.delay == backoff && got.delay > 0 && got.delay < time.Second {
				got.delay = backoff
			}
			got.attempt, got.park, got.permanent = m.attempt, errors.Is(m.trouble.park, failure), IsPermanent(m.trouble.park)
			if got != want {
				t.Errorf("%s, step %d: got %+v, want %+v", name, i, got, want)
			}
		}
	}
}

func TestFailureLogCountsWhatItLeavesOut(t *testing.T) {
	var log failureLog
	now, written := time.Now(), 0
	for range notesPerSecond + 5 {
		if _, ok := log.allow(now); ok {
			written++
		}
	}
	if omitted, ok := log.allow(now.Add(time.Second)); written != notesPerSecond || omitted != 5 || !ok {
		t.Errorf("wrote %d, then allow gave %d, %v", written, omitted, ok)
	}
}
