package redisdedup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/internal/telemetry"
)

// delivery is a message, or a Request in the form of one, on its way through the guard once.
type delivery struct {
	message     *kafka.Message
	scope, id   string
	fingerprint dedup.Fingerprint
	record      string
	origin      []byte
	fn          effect

	// reply is the answer of lua/claim.lua.
	reply any
	// attempted means that fn was called.
	attempted bool

	result dedup.Result
	// failure is fn's own error, kept apart from the guard's because it may wrap another guard's.
	failure, err error
}

type effect func(ctx context.Context, lease *Lease) ([]byte, error)

func (g *Guard) newDelivery(m *kafka.Message, id string, fingerprint dedup.Fingerprint, fn effect) *delivery {
	scope := header.FirstTopicOf(m)
	return &delivery{
		message: m, scope: scope, id: id, fingerprint: fingerprint, fn: fn,
		record: g.keys.record(scope, id), origin: encodeOrigin(fingerprint, m, scope),
	}
}

func (d *delivery) granted() bool {
	token, _ := d.token()
	return token != 0
}

// token returns 0 unless the id was granted.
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
	// waited is the time that the lock took, and worked that from then to the last marker.
	waited, worked time.Duration
	// called is how much of worked was spent in the user's function.
	called time.Duration
}

// deliver works through run in order, up to the first failure. It waits for Redis
// to make its writes safe twice: for the lock, and for all the markers.
func (g *Guard) deliver(ctx context.Context, run []*delivery) (p progress) {
	if err := ctx.Err(); err != nil {
		run[0].err = outage(err)
		return p
	}
	start := time.Now()
	l := g.tryLock(ctx, run, true)
	p.waited, start = time.Since(start), time.Now()

	t := &trail{lock: l}
	// This is deferred for a function that panics.
	defer func() {
		p.worked, p.called = time.Since(start), t.called
		if l.held == nil {
			return
		}
		l.giveBack(slices.DeleteFunc(slices.Clone(run), func(d *delivery) bool { return !d.granted() || d.attempted }))
		t.confirm(ctx)
		l.release()
		if failed := slices.IndexFunc(run[:p.settled], (*delivery).failed); failed >= 0 {
			p.settled = failed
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
	if d.err == nil && !d.granted() && t.has(d.record) {
		// Its claim met that of an earlier copy. Now it finds that one's marker.
		alone := []*delivery{d}
		if l := g.tryLock(ctx, alone, false); l.held != nil {
			l.giveBack(alone)
			l.release()
			return false
		}
	}
	token, again := d.token()
	switch {
	case d.err != nil:
	case token == 0:
		d.result, d.err = g.turnAway(ctx, d, t)
	case token < t.token:
		// A claim that was sent twice got this id before an earlier message got its own.
		return false
	case t.lock.lost():
		d.err = outage(ErrLockLost)
	default:
		t.token = token
		attempt(d, &Lease{lock: t.lock, scope: d.scope, id: d.id, token: token, again: again}, t)
	}
	return !d.failed()
}

// turnAway gives the outcome of a claim that was not granted.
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
	g.count(telemetry.Duplicate, 1)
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
	start := time.Now()
	value, failure := d.fn(t.lock.held, lease)
	t.called += max(time.Since(start), 1)
	switch {
	case failure == nil:
		d.result.Value, d.err = value, t.add(d, lease, value)
	case t.lock.lost():
		// The cancelling may be all that went wrong, so the function's verdict does not count.
		d.err = inDoubt(fmt.Errorf("%w, and the handler returned: %s", ErrLockLost, failure.Error()))
	default:
		d.failure = failure
	}
}
