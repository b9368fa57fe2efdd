package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/wake"
	"github.com/onceward/onceward/producer"
)

const (
	// After any sign of work the pause between looks starts at shortestPause, and
	// doubles. That is how a commit is noticed soon, though *sql.Tx tells nobody.
	shortestPause = time.Millisecond
	// busyPause is the longest pause of a busy relay, whose buckets no other serves.
	busyPause = 50 * time.Millisecond
	// linger is how long a relay stays busy after it last saw a row.
	linger = time.Second
	// leaseCheck is how often at most a relay that has buckets reads the leases.
	leaseCheck = 25 * time.Millisecond

	firstRetry   = 50 * time.Millisecond
	longestRetry = 5 * time.Second
	warnEvery    = 10 * time.Second

	// maxPasses is the most topics that one relay sends at once, and the most that it reads past.
	maxPasses = 1024
)

// loop is one Run. It keeps the lease, reads rows in rounds and starts a pass for
// each topic, so that one in trouble holds up no other. One goroutine uses it.
type loop struct {
	*Relay
	tenancy *tenancy
	remover *remover
	bell    *bell
	sweep   wake.Signal
	// lasting outlives Run's context by stopGrace.
	lasting context.Context

	lanes    map[string]*lane // by topic
	passes   map[string]*pass // the running ones, by topic
	finished chan *pass
	// playing is true during a round, whose reading may be slow to show its first row.
	playing bool
	// closed is set once the producer is.
	closed error

	// queueRead is the last reading of the queue, and rest the pause that it earned.
	queueRead  reading
	rest       time.Duration
	shelfInUse bool
	// These steps of a look are not due before their times.
	restUntil, sendShelfAt, shelveAt time.Time

	pause time.Duration
	// These are when each last happened.
	sawRows, sawLeases, surveyed, storedAt, warned time.Time
}

func newLoop(lasting context.Context, r *Relay, t *tenancy) *loop {
	return &loop{
		Relay: r, tenancy: t, remover: &remover{box: r.box}, bell: newBell(), sweep: wake.NewSignal(), lasting: lasting,
		lanes: map[string]*lane{}, passes: map[string]*pass{}, finished: make(chan *pass, maxPasses),
		pause: shortestPause,
	}
}

func (l *loop) run(ctx context.Context) error {
	outage := retry.New(firstRetry, time.Second)
	for ctx.Err() == nil && l.closed == nil {
		again, err := l.look(ctx)
		if err == nil {
			outage.Reset()
		} else if ctx.Err() == nil {
			l.box.warn(&l.warned, "outbox relay cannot use the database, and keeps trying", "error", err)
			if !again {
				_ = outage.Wait(ctx) // the loop's condition sees its end
			}
		}
		if !again {
			l.wait(ctx)
		}
		for len(l.finished) > 0 {
			l.finish(<-l.finished)
		}
	}
	return l.closed
}

func (l *loop) busy() bool { return l.playing || len(l.passes) > 0 || time.Since(l.sawRows) < linger }

func (l *loop) keepLease(ctx context.Context) error {
	now := time.Now()
	w := wish{busy: l.busy()}
	if !w.busy && !l.tenancy.listed || l.tenancy.usable() != 0 && now.Sub(l.sawLeases) < leaseCheck {
		return nil
	}
	for topic, lane := range l.lanes {
		p := l.passes[topic]
		switch {
		case p == nil && lane.forgettable(now):
			delete(l.lanes, topic)
		case lane.unansweredFor(now) > l.box.config.LeaseTime:
			w.stalled = true
		case p != nil:
			w.sending |= p.buckets
		}
	}
	l.sawLeases = now
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	err := l.tenancy.update(ctx, w)
	for _, p := range l.passes {
		if p.buckets&^(l.tenancy.usable()|w.sending) != 0 {
			p.cancel()
		}
	}
	return err
}

func (l *loop) start(ctx context.Context, o order, usable buckets) *pass {
	if l.lanes[o.topic] == nil {
		l.lanes[o.topic] = newLane(o.topic)
	}
	p := &pass{
		Relay: l.Relay, tenancy: l.tenancy, remover: l.remover, lane: l.lanes[o.topic], order: o, buckets: usable,
		pages: make(chan *page, roundPages+1),
	}
	ctx, p.cancel = context.WithCancel(ctx)
	l.passes[o.topic] = p
	go func() {
		p.run(ctx, l.lasting)
		l.finished <- p
	}()
	return p
}

// wait returns when it is time for the next look.
func (l *loop) wait(ctx context.Context) {
	longest := l.box.config.PollInterval
	if l.busy() || l.tenancy.listed {
		longest = min(longest, busyPause)
	}
	pause := min(l.pause, longest)
	l.pause = min(2*pause, l.box.config.PollInterval)
	timer := time.NewTimer(pause)
	defer timer.Stop()
	for written := l.bell.written; ; {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
			return
		case <-l.bell.committed:
			l.pause = shortestPause // as the look skips a topic whose pass is just ending
			return
		case <-written:
			if written, l.pause = nil, 2*shortestPause; pause > shortestPause {
				timer.Reset(shortestPause)
			}
		case p := <-l.finished:
			l.finish(p)
			return
		}
	}
}

// finish takes the outcome of p.
func (l *loop) finish(p *pass) {
	delete(l.passes, p.order.topic)
	if errors.Is(p.failure, producer.ErrClosed) {
		l.closed = fmt.Errorf("outbox: %w", p.failure)
		return
	}
	if p.stored > 0 {
		l.pause, l.storedAt = shortestPause, time.Now()
		l.sweep.Raise()
	}
	if p.failure != nil {
		l.count(0, 1)
	}
	switch p.lane.settle(p.order, p.outcome, time.Now()) {
	case keyHeld:
		l.box.config.Logger.Warn("outbox message is refused, and holds up its key", "topic", p.order.topic, "seq", p.culprit.seq, "error", p.failure)
	case topicHeld:
		l.box.warn(&p.lane.warned, "outbox relay cannot send a topic's messages, and keeps trying", "topic", p.order.topic, "error", p.failure)
	case flowing:
		if p.straggles || p.order.probing {
			l.resume()
		}
	}
}

// leave waits for the passes, whose context has ended, and gives up the lease.
func (l *loop) leave() {
	for range l.passes {
		<-l.finished
	}
	if !l.tenancy.listed {
		return
	}
	// Passes may have used up the grace on brokers that do not answer.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.lasting), time.Second)
	defer cancel()
	if err := l.tenancy.update(ctx, wish{}); err != nil {
		l.box.config.Logger.Warn("outbox relay could not give up its lease, which will expire instead", "error", err)
	}
}

// warn logs and sets last, unless that was less than warnEvery ago.
func (o *Outbox) warn(last *time.Time, message string, attributes ...any) {
	if time.Since(*last) >= warnEvery {
		*last = time.Now()
		o.config.Logger.Warn(message, attributes...)
	}
}
