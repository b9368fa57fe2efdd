package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// reports is the queue of batches whose callbacks are to run, and the tally
// that Flush reads.
type reports struct {
	queue  []*batch
	queued uint64 // batches ever put in the queue
	ran    uint64 // and of those, how many have had their callbacks
	last   bool   // no more will come

	failed  int   // messages from SendAsync, ever
	told    int   // and of those, how many a Flush has reported
	example error // the first since then, or the first whose outcome is unknown
}

func (r *reports) countFailure(b *batch) {
	if r.failed == r.told || b.doubt && !errors.Is(r.example, ErrOutcomeUnknown) {
		r.example = b.failure
	}
	r.failed += b.async
}

func (r *reports) failuresSince(told int) error {
	if r.failed == told {
		return nil
	}
	r.told = r.failed
	return fmt.Errorf("%d of the messages given to SendAsync failed, such as: %w", r.failed-told, r.example)
}

// finish hands out the result of b. Calls of Send get theirs at once, so that a
// slow callback does not delay them. It needs p.mu.
func (p *Producer) finish(b *batch) {
	if b.failure != nil && p.tx != nil {
		p.tx.fail(b.failure)
	}
	if b.waiters > 0 {
		for e := range b.entries.all {
			if w := e.waiter; w != nil && !w.abandoned {
				p.owed--
				w.batch = nil
				w.result <- b.failure
			}
		}
	}
	if b.async == 0 || b.callbacks == 0 && b.failure == nil {
		p.owed -= b.async
		p.room.release(b.cost)
		p.recycle(b)
		return
	}
	if b.failure != nil {
		b.partition.holds++
		if p.session == nil { // otherwise Transact reports it
			p.reports.countFailure(b)
		}
	}
	p.reports.queue = append(p.reports.queue, b)
	p.reports.queued++
	p.wakeReport.Raise()
}

// report runs the callbacks until Close has queued the last of them.
func (p *Producer) report() {
	var batches []*batch
	for last := false; !last; {
		<-p.wakeReport
		p.mu.Lock()
		batches, p.reports.queue, last = p.reports.queue, batches[:0], p.reports.last
		p.mu.Unlock()

		for i, b := range batches {
			p.mu.Lock()
			p.room.release(b.cost)
			p.mu.Unlock()
			b.callBack()
			p.reported(b)
			p.recycle(b)
			batches[i] = nil
		}
	}
}

func (p *Producer) reported(b *batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.owed -= b.async
	p.reports.ran++
	if b.failure != nil {
		b.partition.holds--
		p.schedule(b.partition)
	}
	p.progress.Broadcast()
}

// Flush waits until every message queued before the call has its result and
// its callback has returned. It returns nil only if no message from SendAsync
// has failed since a Flush last said so; the error gives their number and
// wraps one of their errors, with ErrOutcomeUnknown if any had it. So
// goroutines that share a Producer learn of their own failures from callbacks.
//
// If ctx ends first the messages stay queued, and the error wraps ErrOutcomeUnknown.
func (p *Producer) Flush(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	newest, told := p.batches, p.reports.told
	unsettled := func(part *partition) bool { return len(part.queue) > 0 && part.queue[0].serial <= newest }
	rest := p.partitions
	settled := p.await(ctx, func() bool {
		i := slices.IndexFunc(rest, unsettled)
		rest = rest[max(i, 0):]
		return i < 0
	})
	if !settled {
		return rest[0].failure(outcomeUnknown(rest[0].explain(whyEnded(ctx))))
	}
	queued := p.reports.queued
	if !p.await(ctx, func() bool { return p.reports.ran >= queued }) {
		return outcomeUnknown(fmt.Errorf("callbacks are still running: %w", whyEnded(ctx)))
	}
	return p.reports.failuresSince(told)
}

// await reports whether done became true before ctx ended. It needs p.mu, and
// lets go of it while it waits.
func (p *Producer) await(ctx context.Context, done func() bool) bool {
	return p.progress.Await(ctx, &p.mu, done) == nil
}
