package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/retry"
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

	// maxPasses is the most topics that one relay sends at once.
	maxPasses = 32
	// lookTopics is how many topics one look considers. The next goes on from there.
	lookTopics = 256
)

// loop is one Run. It looks for topics with rows, keeps the lease and starts a
// pass for each topic, so that one in trouble holds up no other. One goroutine
// uses it.
type loop struct {
	*Relay
	tenancy *tenancy
	bell    *bell
	sweep   chan struct{}
	// lasting outlives Run's context by stopGrace.
	lasting context.Context

	lanes    map[string]*lane // by topic
	passes   map[string]*pass // the running ones, by topic
	finished chan *pass
	resume   string // the topic after which the next look starts

	pause     time.Duration
	sawRows   time.Time
	sawLeases time.Time
	warned    time.Time
}

func newLoop(lasting context.Context, r *Relay, t *tenancy) *loop {
	return &loop{
		Relay: r, tenancy: t, bell: newBell(), sweep: make(chan struct{}, 1), lasting: lasting,
		lanes: map[string]*lane{}, passes: map[string]*pass{}, finished: make(chan *pass, maxPasses),
		pause: shortestPause,
	}
}

func (l *loop) run(ctx context.Context) error {
	outage := retry.New(firstRetry, time.Second)
	for ctx.Err() == nil {
		if err := l.look(ctx); err == nil {
			outage.Reset()
		} else if ctx.Err() == nil {
			l.box.warn(&l.warned, "outbox relay cannot use the database, and keeps trying", "error", err)
			_ = outage.Wait(ctx) // the loop's condition sees its end
		}
		if err := l.wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (l *loop) look(ctx context.Context) error {
	brief, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	topics, more, err := l.box.db.topics(brief, l.resume, lookTopics)
	if err != nil {
		return fmt.Errorf("look for rows: %w", err)
	}
	if len(topics) > 0 {
		l.sawRows = time.Now()
	}
	if err := l.keepLease(brief); err != nil {
		return err
	}
	l.resume = ""
	usable := l.tenancy.usable()
	for i, topic := range topics {
		if len(l.passes) == maxPasses || usable == 0 {
			break
		}
		l.start(ctx, topic, usable)
		if more || i+1 < len(topics) && len(l.passes) == maxPasses {
			l.resume = topic
		}
	}
	return nil
}

func (l *loop) busy() bool { return len(l.passes) > 0 || time.Since(l.sawRows) < linger }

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
		case lane.unansweredFor(now) > l.box.config.Lease:
			w.stalled = true
		case p != nil:
			w.sending |= p.buckets
		}
	}
	l.sawLeases = now
	err := l.tenancy.update(ctx, w)
	for _, p := range l.passes {
		if p.buckets&^(l.tenancy.usable()|w.sending) != 0 {
			p.cancel()
		}
	}
	return err
}

func (l *loop) start(ctx context.Context, topic string, usable buckets) {
	if l.passes[topic] != nil {
		return
	}
	if l.lanes[topic] == nil {
		l.lanes[topic] = newLane(topic)
	}
	lane := l.lanes[topic]
	order, due := lane.next(time.Now())
	if !due {
		return
	}
	p := &pass{Relay: l.Relay, tenancy: l.tenancy, lane: lane, order: order, buckets: usable}
	ctx, p.cancel = context.WithCancel(ctx)
	l.passes[topic] = p
	go func() {
		p.run(ctx, l.lasting)
		l.finished <- p
	}()
}

// wait returns when it is time for the next look.
func (l *loop) wait(ctx context.Context) error {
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
			return nil
		case <-timer.C:
			return nil
		case <-l.bell.committed:
			l.pause = shortestPause // as the look skips a topic whose pass is just ending
			return nil
		case <-written:
			if written, l.pause = nil, 2*shortestPause; pause > shortestPause {
				timer.Reset(shortestPause)
			}
		case p := <-l.finished:
			if again, err := l.finish(p); again || err != nil {
				return err
			}
		}
	}
}

// finish takes the outcome of p, and reports whether to look again at once.
func (l *loop) finish(p *pass) (again bool, err error) {
	delete(l.passes, p.order.topic)
	if errors.Is(p.failure, producer.ErrClosed) {
		return false, fmt.Errorf("outbox: %w", p.failure)
	}
	if p.stored > 0 {
		l.pause = shortestPause
		ring(l.sweep)
	}
	if p.failure != nil {
		l.failed.Add(1)
	}
	switch p.lane.settle(p.order, p.outcome, time.Now()) {
	case keyHeld:
		l.box.config.Logger.Warn("outbox message is refused, and holds up its key", "topic", p.order.topic, "seq", p.culprit.seq, "error", p.failure)
	case topicHeld:
		l.box.warn(&p.lane.warned, "outbox relay cannot send a topic's messages, and keeps trying", "topic", p.order.topic, "error", p.failure)
	case flowing:
	}
	// There may be more of its topic, or topics that found no room.
	return p.listed > 0 || p.order.probing || l.resume != "", nil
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
