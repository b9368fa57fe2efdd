package deduptest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/dedup/internal/crashpoint"
)

// longestPause ends a former owner's pause if its successor neither finishes nor is
// known to wait for it, as when both need a mutex of the user's.
const longestPause = 5 * time.Second

// scenario is one way to deliver the messages.
type scenario struct {
	// play tells its trial what fault happened, if any did.
	play  func(*trial) error
	count *int
	// suspects are the usual causes of a difference.
	suspects string
}

// tryAll goes from the simplest scenarios to the hardest, so that the first to fail says most.
func (k *kit) tryAll(ctx context.Context) error {
	const (
		unguarded = "work that no store guards, or an id that changes between deliveries"
		grouped   = "a read that does not go through the transaction, or other code that depends on which messages share one"
		outside   = "a write that does not go through the transaction, an outside call without the idempotency key, or state kept in memory"
		ignored   = "an error that is ignored, made permanent or taken for an answer, or memory that a failed attempt has changed"
		stale     = "state kept in memory, or an outside call that only the provider can make one, by its idempotency key"
	)
	r := &k.report
	for _, s := range []scenario{
		{resent(1), &r.Duplicates, unguarded},
		{together, &r.Duplicates, grouped},
		{resent(2 * len(k.messages)), &r.Duplicates, unguarded},
		{replayed, &r.Duplicates, unguarded},
	} {
		if _, err := k.try(ctx, s); err != nil {
			return err
		}
	}
	for _, size := range slices.Compact([]int{1, len(k.messages)}) {
		for _, family := range []struct {
			at       func(size, point int) func(*trial) error
			count    *int
			suspects string
		}{{crashAt, &r.Crashes, outside}, {failAt, &r.Failures, ignored}, {rebalanceAt, &r.Rebalances, stale}} {
			// The points are not counted beforehand, as a store may group messages by the clock.
			for point, more := 0, true; more; point++ {
				if point == maxPoints {
					return fmt.Errorf("the messages take more than %d statements and commits; give fewer or smaller ones", maxPoints)
				}
				var err error
				if more, err = k.try(ctx, scenario{family.at(size, point), family.count, family.suspects}); err != nil {
					return err
				}
			}
		}
	}
	_, err := k.try(ctx, scenario{takingTurns, &r.Rebalances, stale})
	return err
}

func cleanly(t *trial) error { return t.start(nil).consume(t.messages, 1) }

func together(t *trial) error {
	t.tell("the messages come together, in one run")
	return t.start(nil).consume(t.messages, len(t.messages))
}

func resent(size int) func(*trial) error {
	return func(t *trial) error {
		t.tell("each message comes twice")
		var log []kafka.Message
		for _, m := range t.messages {
			resend := m
			// Ids by position promise nothing about a resend, so they get a redelivery.
			if resend.Offset += int64(len(t.messages)); t.idOf(resend) != t.idOf(m) {
				resend = m
			}
			log = append(log, m, resend)
		}
		return t.start(nil).consume(log, size)
	}
}

func replayed(t *trial) error {
	t.tell("a new process gets all the messages again")
	if err := cleanly(t); err != nil {
		return err
	}
	return cleanly(t)
}

func takingTurns(t *trial) error {
	t.tell("the partition goes back and forth between two members")
	members := []*process{t.start(nil), t.start(nil)}
	for i := range t.messages {
		if err := members[i%2].consume(t.messages[i:i+1], 1); err != nil {
			return err
		}
	}
	return nil
}

// nth returns a fault that strikes at one point, counting from 0 those of the given kinds.
func nth(n int, kinds []crashpoint.Kind, strike fault) fault {
	passed := new(atomic.Int64)
	return func(p *process, at place) bool {
		return slices.Contains(kinds, at.Kind) && passed.Add(1) == int64(n)+1 && strike(p, at)
	}
}

func crashAt(size, point int) func(*trial) error {
	kinds := []crashpoint.Kind{crashpoint.Call, crashpoint.Called, crashpoint.Statement, crashpoint.Commit, crashpoint.Committed}
	return func(t *trial) error {
		first := t.start(nth(point, kinds, func(p *process, at place) bool {
			t.tell("the process crashes " + at.String() + ", and another takes over")
			p.crash()
			return false
		}))
		if err := first.consume(t.messages, size); !errors.Is(err, errCrashed) {
			return err
		}
		return t.start(nil).consume(t.messages[first.committed:], size)
	}
}

func failAt(size, point int) func(*trial) error {
	kinds := []crashpoint.Kind{crashpoint.Statement, crashpoint.Commit, crashpoint.Committed}
	return func(t *trial) error {
		return t.start(nth(point, kinds, func(_ *process, at place) bool {
			if at.Kind == crashpoint.Committed {
				t.tell("the answer to " + at.step() + " is lost")
			} else {
				t.tell(at.step() + " fails once")
			}
			return true
		})).consume(t.messages, size)
	}
}

// rebalanceAt pauses the owner until its successor has gone as far as it can. The
// former owner then finishes its run, knowing nothing.
func rebalanceAt(size, point int) func(*trial) error {
	kinds := []crashpoint.Kind{crashpoint.Begin, crashpoint.Call, crashpoint.Called, crashpoint.Commit, crashpoint.Committed}
	return func(t *trial) error {
		var (
			claiming, finished = make(chan struct{}), make(chan struct{})
			failure            error
		)
		successor := t.start(nth(0, kinds, func(*process, place) bool { close(claiming); return false }))
		former := t.start(nth(point, kinds, func(p *process, at place) bool {
			t.tell("the partition moves " + at.String() + ", and its former owner goes on beside the new one")
			p.revoked.Store(true)
			var blocked chan struct{}
			if at.Expire != nil {
				at.Expire()
			} else if at.Kind == crashpoint.Commit {
				blocked = claiming // the successor will wait for this transaction's claims
			}
			rest := t.messages[p.committed:]
			t.running.Go(func() {
				defer close(finished)
				failure = successor.consume(rest, size)
			})
			select {
			case <-finished:
			case <-blocked:
			case <-time.After(longestPause):
			}
			return false
		}))
		err := former.consume(t.messages, size)
		if !former.revoked.Load() {
			return err
		}
		<-finished
		return errors.Join(err, failure)
	}
}
