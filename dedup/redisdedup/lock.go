package redisdedup

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-redsync/redsync/v4"

	"github.com/onceward/onceward/internal/retry"
)

// tryLocks claims each of run. It sets the delivery's reply or its error, and
// holds its mutex if it got that.
func (g *Guard) tryLocks(ctx context.Context, run []*delivery, confirmed bool) {
	p := &party{guard: g, deliveries: run, confirmed: confirmed, answered: make(chan struct{})}
	p.absent.Store(int64(len(run)))
	var others sync.WaitGroup
	for _, d := range run[1:] {
		others.Go(func() { g.tryLock(ctx, p, d) })
	}
	g.tryLock(ctx, p, run[0])
	others.Wait()
	if p.err != nil {
		// The caller may have gone, and the claims not landed.
		go func() {
			<-p.landed
			g.giveBack(run)
		}()
	}
}

func (g *Guard) tryLock(ctx context.Context, p *party, d *delivery) {
	mutex := g.locks.NewMutex(d.lock, redsync.WithExpiry(g.config.LeaseTime), redsync.WithTimeoutFactor(0.5))
	err := mutex.TryLockContext(&claim{Context: ctx, party: p, delivery: d})
	switch token, _ := d.token(); {
	case err == nil:
		d.mutex = mutex
		d.held, d.stop = g.hold(ctx, mutex)
	case p.err != nil:
		d.err = outage(p.err)
	case token != 0:
		d.err = outage(errors.New("the lock was granted too late to use: raise Config.LeaseTime"))
	}
}

// giveBack frees the locks of deliveries that were not attempted, and forgets that
// they were claimed. If it fails, the locks run out by themselves.
func (g *Guard) giveBack(unused []*delivery) {
	if len(unused) == 0 {
		return
	}
	c := &call{script: giveBackScript}
	c.addKeys(unused)
	for _, d := range unused {
		if c.args = append(c.args, &d.owner); d.mutex != nil {
			d.stop()
		}
	}
	_, _ = g.link.read(context.Background(), c)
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
	return held, sync.OnceFunc(func() {
		timer.Stop()
		close(stopped)
		h.lose(context.Canceled)
	})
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

// letGo ends an attempt. Unless its marker has freed the lock, it does, so that the
// next attempt can begin at once. If that fails, the lock runs out by itself.
func (d *delivery) letGo() {
	if d.stop(); d.marked {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, _ = d.mutex.UnlockContext(ctx)
}
