package outbox

import (
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/retry"
)

const (
	// maxHeldKeys is how many keys of a topic may wait behind a refused message
	// while the others flow. One more holds up the topic.
	maxHeldKeys = 256
	// longestHold is the longest wait before a refused message is tried again.
	longestHold = time.Minute
	// forgetAfter is how long a lane is kept after its last pass, unless it holds keys.
	forgetAfter = time.Minute
)

// lane decides, without I/O, what to send next of one topic and when.
type lane struct {
	topic string
	// window is the most rows in a pass. A broker refuses whole batches, so after
	// a refusal it falls to one, to find the message to blame.
	window   int
	held     map[int64]*hold // by key hash
	backoff  *retry.Backoff
	notUntil time.Time
	// failingSince is zero unless the topic was held after its last pass.
	failingSince time.Time
	settled      time.Time
	warned       time.Time

	// unanswered is when the oldest send began that no broker has stored or
	// refused, or nil. The running pass writes it.
	unanswered atomic.Pointer[time.Time]
}

// hold is a key whose first message was refused.
type hold struct {
	backoff *retry.Backoff
	until   time.Time
}

// order says which rows a pass is to send.
type order struct {
	topic string
	limit int
	// probing is true if they are the rows of key alone, and false if of any but the held keys.
	probing bool
	key     int64
	held    []int64
}

// outcome is what came of a pass.
type outcome struct {
	listed, stored int
	// failure is the first error of the database or of a send, and culprit the row of that send.
	failure error
	culprit row
}

// verdict is what a pass leaves waiting.
type verdict int

const (
	flowing verdict = iota
	keyHeld
	topicHeld
)

func newLane(topic string) *lane {
	return &lane{topic: topic, window: roundRows, held: map[int64]*hold{}, backoff: retry.New(firstRetry, longestRetry)}
}

// next returns the order for a pass over all keys that are not held, if one is due.
func (l *lane) next(now time.Time) (_ order, due bool) {
	if now.Before(l.notUntil) {
		return order{}, false
	}
	return order{topic: l.topic, limit: l.window, held: l.heldKeys()}, true
}

// probe returns the order for a pass that tries a held key again, if one is due.
func (l *lane) probe(now time.Time) (_ order, due bool) {
	for key, h := range l.held {
		if !now.Before(h.until) && !now.Before(l.notUntil) {
			return order{topic: l.topic, limit: 1, probing: true, key: key}, true
		}
	}
	return order{}, false
}

func (l *lane) heldKeys() []int64 {
	if len(l.held) == 0 {
		return nil
	}
	return slices.Collect(maps.Keys(l.held))
}

// shelvable reports whether the topic has been held up for long, and not just
// by an outage of all: the relay last had a message stored at storedAt.
func (l *lane) shelvable(now, storedAt time.Time) bool {
	if !l.failingSince.IsZero() {
		return now.Sub(l.failingSince) > shelveAfter
	}
	return l.unansweredFor(storedAt) > shelveAfter
}

// settle takes the outcome of the pass that followed o.
func (l *lane) settle(o order, out outcome, now time.Time) verdict {
	failingSince := l.failingSince
	l.settled, l.failingSince = now, time.Time{}
	switch refused := isRefusal(out.failure); {
	case out.failure == nil:
		l.backoff.Reset()
		switch {
		case o.probing:
			delete(l.held, o.key)
		case out.listed == o.limit:
			l.window = min(4*l.window, roundRows)
		}
		return flowing
	case refused && o.limit > 1:
		l.window = 1
		return flowing
	case refused && (o.probing || len(l.held) < maxHeldKeys):
		key := out.culprit.keyHash
		if l.held[key] == nil {
			l.held[key] = &hold{backoff: retry.New(firstRetry, longestHold)}
		}
		l.held[key].until = now.Add(l.held[key].backoff.NextBackOff())
		return keyHeld
	default:
		if l.failingSince = failingSince; failingSince.IsZero() {
			l.failingSince = now
		}
		l.notUntil = now.Add(l.backoff.NextBackOff())
		return topicHeld
	}
}

// isRefusal reports whether err blames what a message holds, not its topic or an outage.
func isRefusal(err error) bool {
	code, _ := errors.AsType[kafka.Error](err)
	switch code {
	case kafka.MessageSizeTooLarge, kafka.RecordListTooLarge, kafka.InvalidMessage, kafka.InvalidRecord, kafka.InvalidTimestamp:
		return true
	default:
		return errors.Is(err, errCorrupt)
	}
}

func (l *lane) awaitAnswer() { l.unanswered.CompareAndSwap(nil, new(time.Now())) }
func (l *lane) answered()    { l.unanswered.Store(nil) }

func (l *lane) unansweredFor(now time.Time) time.Duration {
	if since := l.unanswered.Load(); since != nil {
		return now.Sub(*since)
	}
	return 0
}

func (l *lane) forgettable(now time.Time) bool {
	return len(l.held) == 0 && now.Sub(l.settled) > forgetAfter
}
