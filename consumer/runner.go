package consumer

import (
	"bytes"
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/consumer/internal/schedule"
	"github.com/onceward/onceward/internal/wake"
)

// cancelPatience is how long a rebalance waits for handlers that it has cancelled.
const cancelPatience = time.Second

// runner is the delivery for Run. It keeps the messages from one call of Run to the next.
type runner struct {
	consumer  *Consumer
	scheduler *schedule.Scheduler[*Message]
	// lanes outlive claims, so that a key which a stale handler still has is not
	// handed out again when its partition comes back.
	lanes    map[group.Partition]*schedule.Partition[*Message]
	seed     maphash.Seed
	shift    *shift    // nil between calls of Run
	rested   wake.Cond // a call of the handler has ended, or the shift is over
	ordering Ordering
}

func newRunner(c *Consumer) *runner {
	r := &runner{
		consumer:  c,
		scheduler: schedule.New(func(m *Message) bool { return m.trouble != nil && m.trouble.alone }),
		lanes:     map[group.Partition]*schedule.Partition[*Message]{},
		seed:      maphash.MakeSeed(),
		ordering:  c.config.Ordering,
	}
	if c.transactional {
		r.ordering = OrderByPartition // an offset can then say all that a transaction has done
	} else if r.ordering == OrderByPartition {
		// Within a run, a Handler keeps the order of each key and no more.
		r.scheduler.Together = func(before, m *Message) bool { return bytes.Equal(before.Key, m.Key) }
	}
	return r
}

func (r *runner) lanesOf(cl *claim) *schedule.Partition[*Message] {
	if cl.lanes == nil {
		if r.lanes[cl.partition] == nil {
			r.lanes[cl.partition] = new(schedule.Partition[*Message])
		}
		cl.lanes = r.lanes[cl.partition]
	}
	return cl.lanes
}

func (r *runner) add(m *Message) {
	var lane uint64
	switch r.ordering {
	case OrderByKey:
		lane = maphash.Bytes(r.seed, m.Key) // two keys with one hash would merely take turns
	case Unordered:
		lane = uint64(m.Offset)
	case OrderByPartition:
	}
	r.scheduler.Add(r.lanesOf(m.claim), lane, m)
}

func (r *runner) hold(cl *claim) { r.scheduler.Hold(r.lanesOf(cl), cl.held) }

func (r *runner) drop(cl *claim) {
	r.scheduler.Drop(r.lanesOf(cl))
	for _, w := range r.workersOn(func(other *claim) bool { return other == cl }) {
		w.cancel(ErrRevoked)
	}
}

func (r *runner) ready() bool { return r.scheduler.Ready() }

func (r *runner) wake() {
	if r.shift != nil {
		r.shift.recruit()
	}
}

// workersOn returns the workers that have a message of a claim that passes test.
func (r *runner) workersOn(test func(*claim) bool) (workers []*worker) {
	if r.shift == nil || r.shift.busy == 0 {
		return nil
	}
	for _, w := range r.shift.workers {
		if slices.ContainsFunc(w.run.Items, func(m *Message) bool { return test(m.claim) }) {
			workers = append(workers, w)
		}
	}
	return workers
}

func (r *runner) drain(ctx context.Context) {
	r.drainWhere(ctx, func(cl *claim) bool { return cl.stopped && !cl.revoked })
}

// drainWhere waits for the calls at work on the claims that pass test, of which
// no more may start, and cancels those that take too long.
func (r *runner) drainWhere(ctx context.Context, test func(*claim) bool) {
	workers := r.workersOn(test)
	calls := make(map[*worker]int, len(workers))
	for _, w := range workers {
		calls[w] = w.calls
	}
	for _, patience := range []time.Duration{r.consumer.config.DrainTimeout, cancelPatience} {
		limited, cancel := context.WithTimeout(ctx, patience)
		_ = r.rested.Await(limited, &r.consumer.mu, func() bool {
			workers = slices.DeleteFunc(workers, func(w *worker) bool { return w.calls != calls[w] })
			return len(workers) == 0
		})
		cancel()
		for _, w := range workers {
			w.cancel(nil)
		}
	}
}

func (r *runner) close() {
	_ = r.rested.Await(context.Background(), &r.consumer.mu, func() bool { return r.shift == nil })
}
