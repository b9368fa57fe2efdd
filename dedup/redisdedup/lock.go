package redisdedup

import (
	"context"
	"errors"
	"time"

	"github.com/go-redsync/redsync/v4"

	"github.com/onceward/onceward/internal/retry"
)

// tryLock returns the claim's answer, and the mutex if it is held.
func (g *Guard) tryLock(ctx context.Context, d *delivery) (*claim, *redsync.Mutex, error) {
	mutex := g.locks.NewMutex(d.lock, redsync.WithExpiry(g.config.LeaseTime), redsync.WithTimeoutFactor(0.5))
	c := &claim{Context: ctx, delivery: d}
	err := mutex.TryLockContext(c)
	switch token, _ := c.token(); {
	case err == nil:
		return c, mutex, nil
	case c.err != nil:
		return nil, nil, c.err
	case token != 0:
		return nil, nil, errors.New("the lock was granted too late to use: raise Config.LeaseTime")
	}
	return c, nil, nil
}

// hold keeps mutex locked until stop is called, even after ctx has ended, as the
// handler may still be at work. held ends with ctx, or with ErrLockLost once the
// lock cannot be relied on.
func (g *Guard) hold(ctx context.Context, mutex *redsync.Mutex) (held context.Context, stop func()) {
	h := &holder{mutex: mutex, margin: g.config.LeaseTime * 2 / 3}
	held, h.lose = context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	// Most handlers return before the first extension, and need no goroutine.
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

// unlock lets the next attempt begin at once. If it fails, the lock runs out by itself.
func unlock(mutex *redsync.Mutex) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, _ = mutex.UnlockContext(ctx)
}
