package redisdedup

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-redsync/redsync/v4"
	"github.com/redis/go-redis/v9"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
)

// delivery is a message, or a Request in the form of one, on its way through the guard.
type delivery struct {
	message      *kafka.Message
	id           string
	fingerprint  dedup.Fingerprint
	record, lock string
	origin       []byte
}

func (g *Guard) newDelivery(m *kafka.Message, id string, fingerprint dedup.Fingerprint) *delivery {
	d := &delivery{message: m, id: id, fingerprint: fingerprint, origin: encodeOrigin(fingerprint, m)}
	d.record, d.lock = g.keys.of(m.Topic, id)
	return d
}

type effect func(ctx context.Context, lease *Lease) ([]byte, error)

// deliver runs fn if d's id is not settled and its lock is free. failure is fn's
// own error, kept apart from the guard's because it may wrap another guard's.
func (g *Guard) deliver(ctx context.Context, d *delivery, fn effect) (result dedup.Result, failure, err error) {
	if err := ctx.Err(); err != nil {
		return result, nil, outage(err)
	}
	c, mutex, err := g.tryLock(ctx, d)
	if err != nil {
		return result, nil, outage(err)
	}
	if mutex == nil {
		result, err = g.turnAway(ctx, d, c.reply)
		return result, nil, err
	}
	lease := &Lease{guard: g, scope: d.message.Topic, id: d.id}
	lease.token, lease.again = c.token()
	result.Value, failure, err = g.attempt(ctx, d, mutex, lease, fn)
	return result, failure, err
}

// turnAway gives the outcome of a claim that got no lock.
func (g *Guard) turnAway(ctx context.Context, d *delivery, reply any) (dedup.Result, error) {
	if reply == nil {
		return dedup.Result{}, consumer.Permanent(ErrExpired)
	}
	stored, found := reply.(string)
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
		return dedup.Result{}, ErrDiscarded
	}
	return dedup.Result{Duplicate: true, Value: r.tail}, nil
}

func partlyApplied(r record) error {
	return consumer.Permanent(fmt.Errorf("%w: %s", ErrPartlyApplied, r.tail))
}

// attempt runs fn under mutex, and frees that however fn ends.
func (g *Guard) attempt(
	ctx context.Context, d *delivery, mutex *redsync.Mutex, lease *Lease, fn effect,
) (value []byte, failure, err error) {
	held, stop := g.hold(ctx, mutex)
	marked := false
	defer func() {
		if stop(); !marked {
			unlock(mutex)
		}
	}()
	if value, failure = fn(held, lease); failure != nil {
		if errors.Is(context.Cause(held), ErrLockLost) {
			// The cancelling may be all that went wrong, so fn's verdict does not count.
			return nil, nil, inDoubt(fmt.Errorf("%w, and the handler returned: %s", ErrLockLost, failure.Error()))
		}
		return nil, failure, nil
	}
	if err := g.finish(ctx, d, mutex.Value(), lease, value); err != nil {
		return nil, nil, err
	}
	marked = true
	g.applied.Add(1)
	return value, nil, nil
}

// finish writes the marker and runs the queued commands. The effect has happened,
// so it goes on even if ctx has ended: giving up would mean a repeat.
func (g *Guard) finish(ctx context.Context, d *delivery, owner string, lease *Lease, value []byte) error {
	if err := dedup.CheckSize("the value returned to Do", len(value), dedup.MaxValueSize); err != nil {
		return consumer.Permanent(err)
	}
	var commands []redis.Cmder
	if lease.queue != nil {
		commands = lease.queue.Cmds()
	}
	args, size, err := appendCommands(append(make([]any, 0, 3), owner, encodeMarker(lease.token, d.origin, value)), commands)
	if err != nil {
		return consumer.Permanent(fmt.Errorf("%w: %w", ErrCommandRefused, err))
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), g.config.LeaseTime)
	defer cancel()
	reply, _, err := g.perform(ctx, step{finishing: true, record: d.record, lock: d.lock, args: args, size: size + len(value)})
	if err != nil {
		return inDoubt(err)
	}
	switch reply := reply.(type) {
	case int64:
		return nil
	case []any:
		return consumer.Permanent(fmt.Errorf("%w: %s", ErrCommandRefused, fmt.Sprint(reply...)))
	case string:
		// With our token, the record is from this try or from one whose reply was lost.
		switch r, err := decodeRecord(reply); {
		case err != nil || r.token != lease.token:
		case r.state == stateDone:
			return nil
		case r.state == statePartial:
			g.parked.Add(1)
			return partlyApplied(r)
		}
	}
	return inDoubt(ErrLockLost)
}
