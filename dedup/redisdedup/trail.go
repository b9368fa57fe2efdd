package redisdedup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/internal/limits"
	"github.com/onceward/onceward/internal/telemetry"
)

// errBrokenTrail means that the marker before the one being written is gone.
var errBrokenTrail = errors.New("an earlier marker was lost")

// trail is the markers of one run. Each is written before the next message starts,
// but only the last is waited for. A crash or a failover can lose the others
// meanwhile, so Redis takes a marker only if it has the one before. The last thus
// vouches for all, and those that were lost are written again, in order.
type trail struct {
	lock  *lock
	marks []mark
	// written counts the marks that Redis has answered, and size is the bytes of all.
	written, size int
	// token is the highest of the run's messages so far.
	token int64
	// called is the time that their functions took.
	called time.Duration
}

// mark is what lua/finish.lua needs beside a delivery's keys.
type mark struct {
	*delivery
	// value is a copy, as a request can outlast the call of Do.
	value string
	// head is the marker's state and token, by which the next knows it from a rival's.
	head []byte
	// commands is nil if there are none. size is the bytes of the whole mark.
	commands []any
	size     int
}

// add appends d's marker and queued commands, or returns why they cannot be written.
func (t *trail) add(d *delivery, lease *Lease, value []byte) error {
	if err := limits.CheckBytes("the value returned to Do", len(value), dedup.MaxValueBytes); err != nil {
		return consumer.Permanent(err)
	}
	m := mark{delivery: d, value: string(value), head: markerHead(lease.token)}
	if lease.queue != nil {
		var err error
		if m.commands, m.size, err = appendCommands(nil, lease.queue.Cmds()); err != nil {
			return consumer.Permanent(fmt.Errorf("%w: %w", ErrCommandRefused, err))
		}
	}
	m.size += 2*len(d.record) + len(t.lock.key) + len(value)
	t.marks = append(t.marks, m)
	t.size += m.size
	return nil
}

// step writes the mark at i. If it is the last, it also frees the lock.
func (t *trail) step(i int, last bool) step {
	m, before := &t.marks[i], &t.marks[max(i-1, 0)]
	s := step{finishing: true, ids: 1, size: m.size, keys: []any{&m.record, &t.lock.key, &before.record}}
	switch {
	case m.commands != nil:
		s.args = append([]any{before.head, &t.lock.key, last, m.value}, m.commands...)
	case last || len(m.value) > 0:
		s.args = []any{before.head, &t.lock.key, last, m.value, 0}
	default:
		s.args = []any{before.head}
	}
	return s
}

func (t *trail) full() bool { return t.size > maxTrailBytes }

func (t *trail) has(record string) bool {
	return slices.ContainsFunc(t.marks, func(m mark) bool { return m.record == record })
}

// extend writes the newest marker without waiting for it to be safe, and reports whether the run may go on.
func (t *trail) extend(ctx context.Context) bool {
	return t.written == len(t.marks) || t.write(ctx, false)
}

// confirm returns once each marker is safe, or at or after a delivery that has failed.
func (t *trail) confirm(ctx context.Context) {
	for len(t.marks) > 0 {
		if t.written = len(t.marks) - 1; t.write(ctx, true) {
			break
		}
	}
	t.lock.guard.count(telemetry.Applied, len(t.marks))
}

// write sends the marks that are not written. If one fails, its delivery gets the
// error and the trail ends before it. The effects have happened, so write goes on
// even if ctx has ended: giving up would mean a repeat.
func (t *trail) write(ctx context.Context, confirmed bool) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), t.lock.guard.config.LeaseTime)
	defer cancel()
	for partial := false; t.written < len(t.marks); {
		last := confirmed && t.written == len(t.marks)-1
		s := t.step(t.written, last)
		s.confirmed = partial || last
		replies, _, err := t.lock.guard.perform(ctx, s)
		if err != nil {
			t.written = 0 // Redis does not answer, so none can be confirmed.
			return t.cut(inDoubt(err))
		}
		switch err := t.marks[t.written].judgeFinish(replies[0]); {
		case err == nil:
			t.lock.freed = last
			t.written++
		case errors.Is(err, errBrokenTrail):
			t.written = 0
		case errors.Is(err, ErrPartlyApplied) && !s.confirmed:
			// A person will act on this verdict, so it must last.
			partial = true
		default:
			if errors.Is(err, ErrPartlyApplied) {
				t.lock.guard.count(telemetry.Parked, 1)
			}
			return t.cut(err)
		}
	}
	return true
}

// cut fails the first mark that is not written, and drops it with the rest.
func (t *trail) cut(err error) bool {
	t.marks[t.written].err = err
	t.marks = t.marks[:t.written]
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
