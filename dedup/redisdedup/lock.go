package redisdedup

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/go-redsync/redsync/v4"

	"github.com/onceward/onceward/internal/retry"
)

// lock is the redsync mutex of a run. The record of each id that the run has begun
// names it, which keeps other workers from that id for as long as the mutex lasts.
type lock struct {
	guard      *Guard
	key, owner string
	mutex      *redsync.Mutex
	// held and stop are nil unless the mutex was got. See hold.
	held context.Context
	stop func()
	// freed means that the run's last marker has deleted the mutex.
	freed bool
}

// tryLock claims the ids of run, and sets each delivery's reply or its error. The
// lock is held if any was granted.
func (g *Guard) tryLock(ctx context.Context, run []*delivery, confirmed bool) *lock {
	l := &lock{guard: g, owner: rand.Text()}
	l.key = g.keys.locks + l.owner
	l.mutex = g.locks.NewMutex(l.key, redsync.WithExpiry(g.config.LeaseTime), redsync.WithTimeoutFactor(0.5),
		redsync.WithValue(l.owner), redsync.WithGenValueFunc(func() (string, error) { return l.owner, nil }))
	c := &claim{Context: ctx, lock: l, run: run, confirmed: confirmed}
	if l.mutex.TryLockContext(c) == nil {
		l.held, l.stop = g.hold(ctx, l.mutex)
		return l
	}
	if c.err != nil {
		// The caller may have gone, and the claim not landed.
		go func() {
			<-c.landed
			l.abandon(run)
		}()
	} else if slices.ContainsFunc(run, (*delivery).granted) {
		c.err = errors.New("the lock was granted too late to use: raise Config.LeaseTime")
		l.abandon(run)
	}
	if c.err != nil {
		for _, d := range run {
			d.err = outage(c.err)
		}
	}
	return l
}

// abandon undoes the claim of a run that never started.
func (l *lock) abandon(run []*delivery) {
	l.giveBack(run)
	l.unlock()
}

// giveBack forgets that deliveries which were not attempted were claimed. If it
// fails, their next attempt is told that this one may have run.
func (l *lock) giveBack(unused []*delivery) {
	if len(unused) == 0 {
		return
	}
	c := &call{script: giveBackScript, args: []any{l.owner}}
	for _, d := range unused {
		c.keys = append(c.keys, d.record)
	}
	_, _ = l.guard.link.read(context.Background(), c)
}

// release ends the run, so that the next attempt at what it has left can begin at once.
func (l *lock) release() {
	if l.held == nil {
		return
	}
	if l.stop(); !l.freed {
		l.unlock()
	}
}

// unlock may fail, and the lock then runs out by itself.
func (l *lock) unlock() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, _ = l.mutex.UnlockContext(ctx)
}

func (l *lock) lost() bool { return errors.Is(context.Cause(l.held), ErrLockLost) }

// hold keeps mutex locked until stop is called, even after ctx has ended, as the
// handler may still be at work. held ends with ctx, or with ErrLockLost once the
// lock cannot be relied on.
func (g *Guard) hold(ctx context.Context, mutex *redsync.Mutex) (held context.Context, stop func()) {
	h := &holder{mutex: mutex, margin: g.config.LeaseTime * 2 / 3}
	held, h.lose = context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	// Most runs end before the first extension, and need no goroutine.
	timer := time.AfterFunc(h.untilDue(), func() { h.extendUntil(stopped) })
	return held, func() {
		timer.Stop()
		close(stopped)
		h.lose(context.Canceled)
	}
}

type holder struct {
	mutex *redsync.Mutex
	// margin is how much of the lease is left when it is extended.
	margin time.Duration
	lose   context.CancelCauseFunc
}

func (h *holder) untilDue() time.Duration { return time.Until(h.mutex.Until()) - h.margin }

func (h *holder) extendUntil(stopped <-chan struct{}) {
	// An extension may hang for longer than the lease, so the end has its own timer.
	end := time.AfterFunc(time.Until(h.mutex.Until()), func() { h.lose(ErrLockLost) })
	defer end.Stop()
	backoff := retry.New(firstPause, longestPause)
	for {
		ctx, cancel := context.WithDeadline(context.Background(), h.mutex.Until())
		extended, err := h.mutex.ExtendContext(ctx)
		late := ctx.Err() != nil
		cancel()

		pause := backoff.NextBackOff()
		if _, taken := errors.AsType[*redsync.ErrTaken](err); taken || late && !extended {
			h.lose(ErrLockLost)
			return
		} else if extended {
			end.Reset(time.Until(h.mutex.Until()))
			backoff.Reset()
			pause = h.untilDue()
		}
		select {
		case <-time.After(pause):
		case <-stopped:
			return
		}
	}
}
