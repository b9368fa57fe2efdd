package redisdedup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/header"
)

// delivery is a message, or a Request in the form of one, on its way through the guard once.
type delivery struct {
	message      *kafka.Message
	scope, id    string
	fingerprint  dedup.Fingerprint
	record, lock string
	origin       []byte
	fn           effect

	// owner is the value of its lock, and reply the answer of lua/claim.lua.
	owner string
	reply any
	// These are set if the lock is held. See hold.
	mutex *redsync.Mutex
	held  context.Context
	stop  func()
	// attempted means that fn was called, and marked that the marker has replaced the lock.
	attempted, marked bool

	result dedup.Result
	// failure is fn's own error, kept apart from the guard's because it may wrap another guard's.
	failure, err error
}

type effect func(ctx context.Context, lease *Lease) ([]byte, error)

func (g *Guard) newDelivery(m *kafka.Message, id string, fingerprint dedup.Fingerprint, fn effect) *delivery {
	d := &delivery{message: m, scope: header.FirstTopicOf(m), id: id, fingerprint: fingerprint, origin: encodeOrigin(fingerprint, m), fn: fn}
	d.record, d.lock = g.keys.of(d.scope, id)
	return d
}

// token returns 0 unless the lock was granted.
func (d *delivery) token() (token int64, again bool) {
	token, _ = d.reply.(int64)
	return max(token, -token), token < 0
}

// failed reports whether d's message must come again.
func (d *delivery) failed() bool {
	return d.failure != nil || d.err != nil && !errors.Is(d.err, dedup.ErrConflict) && !errors.Is(d.err, dedup.ErrDiscarded)
}

// progress is what came of a run.
type progress struct {
	// settled is the length of the prefix that need not come again. The delivery
	// after it has failed, or was not reached.
	settled int
	// waited is the time that the locks took, and worked that from then to the last marker.
	waited, worked time.Duration
}

// deliver works through run in order, up to the first failure. It waits for Redis
// to make its writes safe twice: for all the locks, and for all the markers.
func (g *Guard) deliver(ctx context.Context, run []*delivery) (p progress) {
	if err := ctx.Err(); err != nil {
		run[0].err = outage(err)
		return p
	}
	start := time.Now()
	g.tryLocks(ctx, run, true)
	p.waited, start = time.Since(start), time.Now()

	t := &trail{guard: g}
	// This is deferred for a function that panics.
	defer func() {
		p.worked = time.Since(start)
		g.giveBack(slices.DeleteFunc(slices.Clone(run), func(d *delivery) bool {
			token, _ := d.token()
			return token == 0 || d.attempted
		}))
		t.confirm(ctx)
		for i, d := range run {
			if d.attempted {
				d.letGo()
			}
			if i < p.settled && d.failed() {
				p.settled = i
			}
		}
	}()
	for i, d := range run {
		if i > 0 && (ctx.Err() != nil || time.Since(start) > longestRun || t.full() || !t.extend(ctx)) {
			break
		}
		if !g.settle(ctx, d, t) {
			break
		}
		p.settled++
	}
	return p
}

// settle reports whether d is done with, once t is confirmed.
func (g *Guard) settle(ctx context.Context, d *delivery, t *trail) bool {
	if d.err == nil && d.mutex == nil && t.has(d.record) {
		// Its claim met that of an earlier copy. Now it finds that one's marker.
		if g.tryLocks(ctx, []*delivery{d}, false); d.mutex != nil {
			return false
		}
	}
	token, again := d.token()
	switch {
	case d.err != nil:
	case d.mutex == nil:
		d.result, d.err = g.turnAway(ctx, d, t)
	case token < t.token:
		// A claim that was sent twice got this lock before an earlier message got its own.
		return false
	case errors.Is(context.Cause(d.held), ErrLockLost):
		d.err = outage(ErrLockLost)
	default:
		t.token = token
		attempt(d, &Lease{guard: g, scope: d.scope, id: d.id, token: token, again: again}, t)
	}
	return !d.failed()
}

// turnAway gives the outcome of a claim that got no lock.
func (g *Guard) turnAway(ctx context.Context, d *delivery, t *trail) (dedup.Result, error) {
	if d.reply == nil {
		return dedup.Result{}, consumer.Permanent(dedup.ErrExpired)
	}
	stored, found := d.reply.(string)
	if !found {
		return dedup.Result{}, consumer.RetryAfter(0, errLocked)
	}
	r, err := decodeRecord(stored)
	switch {
	case err != nil:
		return dedup.Result{}, consumer.Permanent(err)
	case r.fingerprint != d.fingerprint:
		if err := g.keepConflict(ctx, d); err != nil {
			return dedup.Result{}, outage(err)
		}
		return dedup.Result{}, dedup.ErrConflict
	case r.state == statePartial:
		return dedup.Result{}, partlyApplied(r)
	}
	g.duplicates.Add(1)
	if r.state == stateDiscarded {
		return dedup.Result{}, dedup.ErrDiscarded
	}
	t.token = max(t.token, r.token)
	return dedup.Result{Duplicate: true, Value: r.tail}, nil
}

func partlyApplied(r record) error {
	return consumer.Permanent(fmt.Errorf("%w: %s", ErrPartlyApplied, r.tail))
}

// attempt runs d's function, and adds its marker to t if it succeeds.
func attempt(d *delivery, lease *Lease, t *trail) {
	d.attempted = true
	value, failure := d.fn(d.held, lease)
	switch {
	case failure == nil:
		d.result.Value, d.err = value, t.add(d, lease, value)
	case errors.Is(context.Cause(d.held), ErrLockLost):
		// The cancelling may be all that went wrong, so the function's verdict does not count.
		d.err = inDoubt(fmt.Errorf("%w, and the handler returned: %s", ErrLockLost, failure.Error()))
	default:
		d.failure = failure
	}
}
