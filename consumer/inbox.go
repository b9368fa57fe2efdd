package consumer

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/fifo"
	"github.com/onceward/onceward/internal/wake"
)

// batchPatience is how long a rebalance waits for commits while a Fetch is
// blocked. That caller may be gathering a batch, and commit nothing until it has one.
const batchPatience = time.Second

// Fetch waits for the next message. Those of one partition come in log order,
// and each must be given to Commit: Config.Window messages after one that is
// not, the partition waits.
//
// Brokers that cannot be reached are waited for. Any error but ctx's is final.
func (c *Consumer) Fetch(ctx context.Context) (*Message, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	in, ok := c.delivery.(*inbox)
	if !ok {
		var err error
		if in, err = use(c, newInbox); err != nil {
			return nil, err
		}
	}
	return in.next(ctx)
}

// Commit marks messages from Fetch as finished, and waits until the group has
// stored that. It says nothing of other messages: the group's offset stops at
// the oldest that is unfinished. Those finished beyond it are stored with the
// offset, some 1,500 stretches of them at most. Concurrent calls share requests.
//
// The error wraps ErrRevoked if a partition has moved; the other messages are
// committed all the same. If ctx ends first, the commit goes on in the background.
func (c *Consumer) Commit(ctx context.Context, messages ...*Message) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return ErrClosed
	}
	for _, m := range messages {
		if m == nil || m.origin == nil || m.claim == nil || m.claim.consumer != c {
			return errForeign
		}
	}
	if len(messages) == 0 {
		return nil
	}
	in, ok := c.delivery.(*inbox)
	if !ok {
		return errMixedUse
	}
	versions := make(map[*claim]int64, 1)
	for i, m := range messages {
		cl := m.claim
		if cl.finish(m) {
			if cl.out--; cl.out == 0 {
				in.returned.Broadcast()
			}
		}
		if i+1 == len(messages) || messages[i+1].claim != cl {
			cl.offer() // however little room there is, as the caller may wait for it
			if versions[cl] = cl.progress.Version(); cl.revoked {
				versions[cl]++ // which will never be stored
			}
		}
	}
	if c.supply.offered() {
		in.wake()
	}
	return c.awaitStored(ctx, versions, func() error { return nil })
}

// inbox is the delivery for Fetch and Commit.
type inbox struct {
	consumer *Consumer
	queue    fifo.Queue[*Message]
	arrived  wake.Cond

	blocked  int       // calls of Fetch
	returned wake.Cond // a claim has no more messages out, or blocked has risen
}

func newInbox(c *Consumer) *inbox {
	in := &inbox{consumer: c}
	c.tasks.Go(func() {
		<-c.halted.Done()
		c.mu.Lock()
		defer c.mu.Unlock()
		in.wake()
	})
	return in
}

func (in *inbox) next(ctx context.Context) (*Message, error) {
	c := in.consumer
	for {
		if err := c.haltedBy(); err != nil {
			return nil, err
		}
		if in.ready() && c.mayStart() {
			m := in.queue.Pop()
			m.claim.out++
			return m, nil
		}
		if !in.ready() && c.decodeNext() {
			in.wake()
		} else if err := in.await(ctx); err != nil {
			return nil, err
		}
	}
}

func (in *inbox) await(ctx context.Context) error {
	c := in.consumer
	in.blocked++
	defer func() { in.blocked-- }()
	in.returned.Broadcast()
	return in.arrived.Await(ctx, &c.mu, func() bool {
		return c.haltedBy() != nil || (in.ready() || c.supply.offered()) && c.mayStart()
	})
}

func (in *inbox) add(m *Message) {
	if cl := m.claim; cl.held {
		cl.aside = append(cl.aside, m)
	} else {
		in.queue.Push(m)
	}
}

func (in *inbox) hold(cl *claim) {
	if cl.held {
		in.setAside(cl)
		return
	}
	for _, m := range cl.aside {
		in.queue.Push(m)
	}
	cl.aside = nil
}

func (in *inbox) setAside(cl *claim) {
	in.queue.DeleteFunc(func(m *Message) bool {
		if m.claim == cl {
			cl.aside = append(cl.aside, m)
		}
		return m.claim == cl
	})
}

func (in *inbox) drop(cl *claim) {
	in.setAside(cl)
	cl.aside = nil
	in.returned.Broadcast()
}

func (in *inbox) ready() bool { return in.queue.Len() > 0 }

func (in *inbox) wake() { in.arrived.Broadcast() }

func (in *inbox) drain(ctx context.Context) {
	c := in.consumer
	drained := func() bool {
		for _, cl := range c.claims {
			if cl.stopped && cl.out > 0 {
				return c.closed
			}
		}
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.DrainTimeout)
	defer cancel()
	_ = in.returned.Await(ctx, &c.mu, func() bool { return drained() || in.blocked > 0 })
	ctx, cancel = context.WithTimeout(ctx, batchPatience)
	defer cancel()
	_ = in.returned.Await(ctx, &c.mu, drained)
}

func (in *inbox) close() { in.returned.Broadcast() }
