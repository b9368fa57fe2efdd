package redisdedup

import (
	"context"
	"runtime"
	"sync"
	"time"
)

const (
	// These bound one round trip.
	maxBatchIDs   = 32 * maxCallIDs
	maxBatchBytes = 1 << 20

	// With few batches in flight each is large, which is what gives the speed.
	eagerFlights = 2
	// More may leave once they have waited for overdue, as behind a slow sync.
	maxFlights = 16
	overdue    = 5 * time.Millisecond
)

// step is the claims of one run, or one finish.
type step struct {
	finishing bool
	ids       int
	// confirmed means that it succeeds only once it is as safe as the server can make it.
	confirmed bool
	// keys and args are this step's part of the script's, and size their bytes.
	keys, args []any
	size       int
	// ended is closed if the worker has stopped waiting.
	ended <-chan struct{}

	// These are set once the step's batch has landed.
	replies []any
	err     error
}

// batch is steps that share a round trip and a sync.
type batch struct {
	steps     []*step
	size, ids int
	landed    chan struct{}
	// timer sets late if the batch is still waiting after overdue.
	timer      *time.Timer
	late, sent bool
}

func (b *batch) fits(s *step) bool {
	return b.ids+s.ids <= maxBatchIDs && b.size+s.size <= maxBatchBytes
}

// batcher gathers the steps of all workers. A step that finds Redis idle leaves
// at once; a batch is what arrived while others were in flight.
type batcher struct {
	// send sets the replies or the error of each step.
	send func(steps []*step)
	// most is the most batches in flight.
	most int

	mu      sync.Mutex
	waiting []*batch
	flights int
}

// add queues s, and returns a channel that is closed when s has its outcome.
func (b *batcher) add(s *step) (landed <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 || !b.waiting[len(b.waiting)-1].fits(s) {
		fresh := &batch{landed: make(chan struct{})}
		fresh.timer = time.AfterFunc(overdue, func() { b.hurry(fresh) })
		b.waiting = append(b.waiting, fresh)
		if b.flights < min(eagerFlights, b.most) {
			b.flights++
			go b.fly()
		}
	}
	last := b.waiting[len(b.waiting)-1]
	last.steps = append(last.steps, s)
	last.size += s.size
	last.ids += s.ids
	return last.landed
}

func (b *batcher) hurry(waiting *batch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	waiting.late = true
	if !waiting.sent && b.flights < b.most {
		b.flights++
		go b.fly()
	}
}

// fly sends batches until none waits, or there are flights to spare.
func (b *batcher) fly() {
	for {
		// The workers that the last landing woke are about to add their next steps.
		runtime.Gosched()
		next := b.take()
		if next == nil {
			return
		}
		wanted := make([]*step, 0, len(next.steps))
		for _, s := range next.steps {
			select {
			case <-s.ended:
				s.err = context.Canceled
			default:
				wanted = append(wanted, s)
			}
		}
		if len(wanted) > 0 {
			b.send(wanted)
		}
		close(next.landed)
	}
}

// take returns the oldest batch, or ends the caller's flight.
func (b *batcher) take() *batch {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 || b.flights > eagerFlights && !b.waiting[0].late {
		b.flights--
		return nil
	}
	next := b.waiting[0]
	next.sent = true
	next.timer.Stop()
	b.waiting[0] = nil
	b.waiting = b.waiting[1:]
	return next
}
