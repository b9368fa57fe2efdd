package consumer

import (
	"context"
	"hash/maphash"
	"time"

	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/consumer/internal/schedule"
)

// cancelPatience is how long a rebalance waits for handlers that it has cancelled.
const cancelPatience = time.Second

// runner is the delivery for Run. It keeps the messages from one call of Run to the next.
type runner struct {
	consumer  *Consumer
	scheduler *schedule.Scheduler[*Message]
	// lanes outlive claims, so that a key which a stale handler still has is not
	// handed out again when its partition comes back.
	lanes  map[group.Partition]*schedule.Partition[*Message]
	seed   maphash.Seed
	shift  *shift // nil between calls of Run
	rested signal // no handler is at work, or the shift is over
}

func newRunner(c *Consumer) *runner {
	return &runner{
		consumer:  c,
		scheduler: schedule.New(func(m *Message) bool { return m.trouble != nil && m.trouble.alone }),
		lanes:     map[group.Partition]*schedule.Partition[*Message]{},
		seed:      maphash.MakeSeed(),
	}
}

func (r *runner) add(m *Message) {
	cl := m.claim
	if cl.lanes == nil {
		if r.lanes[cl.partition] == nil {
			r.lanes[cl.partition] = new(schedule.Partition[*Message])
		}
		cl.lanes = r.lanes[cl.partition]
	}
	// Two keys with one hash would merely take turns.
	r.scheduler.Add(cl.lanes, maphash.Bytes(r.seed, m.Key), m)
}

func (r *runner) drop(cl *claim) {
	if cl.lanes != nil {
		r.scheduler.Drop(cl.lanes)
	}
}

func (r *runner) wake() {
	if r.shift != nil {
		r.shift.recruit()
	}
}

func (r *runner) drain(ctx context.Context) {
	if !r.awaitRest(ctx, r.consumer.config.DrainTimeout) {
		r.abort()
		r.awaitRest(ctx, cancelPatience)
	}
}

func (r *runner) awaitRest(ctx context.Context, patience time.Duration) (rested bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return r.rested.await(ctx, &r.consumer.mu, func() bool { return r.shift == nil || r.shift.busy == 0 }) == nil
}

func (r *runner) abort() {
	if s := r.shift; s != nil {
		s.cancel()
		s.calls, s.cancel = context.WithCancel(s.values)
	}
}

func (r *runner) close() {
	_ = r.rested.await(context.Background(), &r.consumer.mu, func() bool { return r.shift == nil })
}
