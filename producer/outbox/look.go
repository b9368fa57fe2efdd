package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// longestRest is the longest that a relay leaves the queue alone, after it
	// has read past rows that must wait and found no others.
	longestRest = 5 * time.Second
	// quickRead is how long such a read may take and earn no rest.
	quickRead = 5 * time.Millisecond
	// stragglerBytes is how much the passes that no round waits for may hold
	// before no further round starts.
	stragglerBytes = 256 << 20
)

// look does what is due, and reports whether more may be due at once.
func (l *loop) look(ctx context.Context) (again bool, err error) {
	if err := l.survey(ctx); err != nil {
		return false, fmt.Errorf("look for rows: %w", err)
	}
	if err := l.keepLease(ctx); err != nil {
		return false, err
	}
	// The shelf goes first: the queue's rows may wait for its rows, never the reverse.
	for _, step := range []func(context.Context) (bool, error){l.probeHeldKeys, l.tendShelf, l.sendQueue, l.clearQueue} {
		if l.tenancy.usable() == 0 || ctx.Err() != nil || l.closed != nil {
			break
		}
		did, stepErr := step(ctx)
		again, err = again || did, errors.Join(err, stepErr)
	}
	return again, err
}

// survey learns of the rows that rounds do not show: all of them, to a relay without buckets.
func (l *loop) survey(ctx context.Context) error {
	if l.tenancy.usable() != 0 && time.Since(l.surveyed) < busyPause {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	queued, shelved, err := l.box.db.survey(ctx)
	if err != nil {
		return err
	}
	if l.surveyed, l.shelfInUse = time.Now(), shelved; queued || shelved {
		l.sawRows = l.surveyed
	}
	return nil
}

// newRound returns nil if there is no room for one. A topic sits it out while it
// has a pass or waits after a failure.
func (l *loop) newRound() *round {
	r, now, memory := &round{buckets: l.tenancy.usable(), orders: map[string]order{}}, time.Now(), 0
	if len(l.passes) == 0 {
		l.remover.shelved.Store(false)
	}
	for topic, lane := range l.lanes {
		if p := l.passes[topic]; p != nil {
			r.orders[topic], memory = order{}, memory+p.memory
		} else if o, due := lane.next(now); !due || o.limit < roundRows || len(o.held) > 0 {
			r.orders[topic] = o
		}
	}
	if memory >= stragglerBytes || len(l.passes) == maxPasses {
		return nil
	}
	return r
}

func (l *loop) sendQueue(ctx context.Context) (started bool, err error) {
	r := l.newRound()
	if r == nil || time.Now().Before(l.restUntil) {
		return false, nil
	}
	var (
		topics []string
		keys   []int64
	)
	for topic, o := range r.orders {
		if keys = append(keys, o.held...); o.limit == 0 && len(topics) < maxPasses {
			topics = append(topics, topic)
		}
	}
	started, err = l.play(ctx, r, l.box.db.sendable(inBuckets(r.buckets)+" AND NOT "+ofAny(topics, keys), roundRows))
	if l.queueRead = r.reading; !started {
		if l.rest = 0; len(topics) > 0 || len(keys) > 0 || l.shelfInUse {
			l.rest = min(10*(r.took-quickRead), longestRest)
		}
		l.restUntil = time.Now().Add(l.rest)
	}
	return started, err
}

func (l *loop) tendShelf(ctx context.Context) (more bool, err error) {
	if !l.shelfInUse {
		return false, nil
	}
	return l.repeat(ctx, &l.sendShelfAt, l.sendShelf)
}

func (l *loop) clearQueue(ctx context.Context) (more bool, err error) {
	return l.repeat(ctx, &l.shelveAt, l.shelve)
}

// repeat calls step, if that is due, while it finds work. Its work lets reads of
// the queue pass fewer rows, so it gets several times as long as the last of them
// took. Otherwise the time would grow with the square of their number.
func (l *loop) repeat(ctx context.Context, due *time.Time, step func(context.Context) (bool, error)) (again bool, err error) {
	for start := time.Now(); !time.Now().Before(*due); {
		*due = time.Now().Add(shelfCheck)
		did, err := step(ctx)
		if !did || err != nil {
			return again, err
		}
		again, *due, l.restUntil, l.sawRows = true, time.Time{}, time.Time{}, time.Now()
		if err := l.keepLease(ctx); err != nil || l.closed != nil || time.Since(start) > 4*l.queueRead.took {
			return true, err
		}
	}
	return again, nil
}

// probeHeldKeys sends by itself the first row of a key whose wait is over, one key a topic.
func (l *loop) probeHeldKeys(ctx context.Context) (probed bool, err error) {
	for topic, lane := range l.lanes {
		o, due := lane.probe(time.Now())
		if !due || l.passes[topic] != nil || len(l.passes) == maxPasses {
			continue
		}
		r := &round{buckets: l.tenancy.usable(), orders: map[string]order{topic: o}}
		started := false
		if r.buckets.has(o.key) {
			l.remover.shelved.Store(true)
			started, err = l.play(ctx, r, l.box.db.shelved(place{topic, o.key}, o.key, allBuckets, 1))
			if err == nil && !started {
				started, err = l.play(ctx, r, l.box.db.sendable(fmt.Sprintf("key_hash = %d AND topic = %s", o.key, literal(topic)), 1))
			}
		}
		if err != nil {
			return probed, err
		}
		if probed = true; !started {
			lane.settle(o, outcome{}, time.Now())
			l.resume()
		}
	}
	return probed, nil
}

// resume has both tables read at the next look, as some rows need wait no longer.
func (l *loop) resume() { l.restUntil, l.sendShelfAt = time.Time{}, time.Time{} }
