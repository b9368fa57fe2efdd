package redisdedup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
)

// errBrokenTrail means that the marker before the one being written is gone.
var errBrokenTrail = errors.New("an earlier marker was lost")

// trail is the markers of one run. Each is written before the next message starts,
// but only the last is waited for. A crash or a failover can lose the others
// meanwhile, so Redis takes a marker only if it has the one before. The last thus
// vouches for all, and those that were lost are written again, in order.
type trail struct {
	guard *Guard
	steps []step
	// written counts the steps that Redis has answered, and size is the bytes of all.
	written, size int
	// token is the highest of the run's messages so far.
	token int64
}

// add appends d's marker and queued commands, or returns why they cannot be written.
func (t *trail) add(d *delivery, lease *Lease, value []byte) error {
	if err := dedup.CheckSize("the value returned to Do", len(value), dedup.MaxValueSize); err != nil {
		return consumer.Permanent(err)
	}
	var commands []redis.Cmder
	if lease.queue != nil {
		commands = lease.queue.Cmds()
	}
	args := append(make([]any, 0, 5), &d.owner, encodeMarker(lease.token, d.origin, value), "", "")
	if len(t.steps) > 0 {
		before := t.steps[len(t.steps)-1].deliveries[0]
		token, _ := before.token()
		args[2], args[3] = &before.record, encodeMarker(token, nil, nil)
	}
	args, size, err := appendCommands(args, commands)
	if err != nil {
		return consumer.Permanent(fmt.Errorf("%w: %w", ErrCommandRefused, err))
	}
	size += len(d.record) + len(d.lock) + len(value)
	t.steps = append(t.steps, step{finishing: true, deliveries: []*delivery{d}, args: args, size: size})
	t.size += size
	return nil
}

func (t *trail) full() bool { return t.size > maxTrailBytes }

func (t *trail) has(record string) bool {
	return slices.ContainsFunc(t.steps, func(s step) bool { return s.deliveries[0].record == record })
}

// extend writes the newest marker without waiting for it to be safe, and reports whether the run may go on.
func (t *trail) extend(ctx context.Context) bool {
	return t.written == len(t.steps) || t.write(ctx, false)
}

// confirm returns once each marker is safe, or at or after a delivery that has failed.
func (t *trail) confirm(ctx context.Context) {
	for len(t.steps) > 0 {
		if t.written = len(t.steps) - 1; t.write(ctx, true) {
			break
		}
	}
	t.guard.applied.Add(int64(len(t.steps)))
}

// write sends the steps that are not written. If one fails, its delivery gets the
// error and the trail ends before it. The effects have happened, so write goes on
// even if ctx has ended: giving up would mean a repeat.
func (t *trail) write(ctx context.Context, confirmed bool) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), t.guard.config.LeaseTime)
	defer cancel()
	for partial := false; t.written < len(t.steps); {
		s := t.steps[t.written]
		s.confirmed = partial || confirmed && t.written == len(t.steps)-1
		replies, _, err := t.guard.perform(ctx, s)
		if err != nil {
			t.written = 0 // Redis does not answer, so none can be confirmed.
			return t.cut(inDoubt(err))
		}
		d := s.deliveries[0]
		switch err := d.judgeFinish(replies[0]); {
		case err == nil:
			d.marked = true
			d.stop()
			t.written++
		case errors.Is(err, errBrokenTrail):
			for _, lost := range t.steps {
				lost.deliveries[0].marked = false
			}
			t.written = 0
		case errors.Is(err, ErrPartlyApplied) && !s.confirmed:
			// A person will act on this verdict, so it must last.
			partial = true
		default:
			if errors.Is(err, ErrPartlyApplied) {
				t.guard.parked.Add(1)
			}
			return t.cut(err)
		}
	}
	return true
}

// cut fails the first step that is not written, and drops it with the rest.
func (t *trail) cut(err error) bool {
	t.steps[t.written].deliveries[0].err = err
	t.steps = t.steps[:t.written]
	return false
}

// judgeFinish reads lua/finish.lua's reply for d.
func (d *delivery) judgeFinish(reply any) error {
	switch reply := reply.(type) {
	case int64:
		if reply == 0 {
			return errBrokenTrail
		}
		return nil
	case []any:
		return consumer.Permanent(fmt.Errorf("%w: %s", ErrCommandRefused, fmt.Sprint(reply...)))
	case string:
		// With our token, the record is from this try or from an earlier one.
		token, _ := d.token()
		switch r, err := decodeRecord(reply); {
		case err != nil || r.token != token:
		case r.state == stateDone:
			return nil
		case r.state == statePartial:
			return partlyApplied(r)
		}
	}
	return inDoubt(ErrLockLost)
}
