package consumer

import (
	"context"
	"time"

	"github.com/onceward/onceward/consumer/internal/fifo"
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
	in, err := use(c, newInbox)
	if err != nil {
		return nil, err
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
		if m == nil || m.claim == nil || m.claim.consumer != c {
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
	for _, m := range messages {
		if m.claim.finish(m) {
			in.release(m.claim, 1)
		}
		versions[m.claim] = m.claim.progress.Version()
		if m.claim.revoked {
			versions[m.claim]++ // which will never be stored
		}
	}
	return c.awaitStored(ctx, versions, func() error { return nil })
}

// inbox is the delivery for Fetch and Commit.
type inbox struct {
	consumer *Consumer
	queue    fifo.Queue[*Message]
	arrived  signal

	out      map[*claim]int // messages fetched and not committed
	blocked  int            // calls of Fetch
	returned signal         // a claim has left out, or blocked has risen
}

func newInbox(c *Consumer) *inbox {
	in := &inbox{consumer: c, out: map[*claim]int{}}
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
	available := func() bool { return c.haltedBy() != nil || in.queue.Len() > 0 && c.mayStart() }
	if !available() {
		in.blocked++
		in.returned.broadcast()
		err := in.arrived.await(ctx, &c.mu, available)
		in.blocked--
		if err != nil {
			return nil, err
		}
	}
	if err := c.haltedBy(); err != nil {
		return nil, err
	}
	m := in.queue.Pop()
	in.out[m.claim]++
	return m, nil
}

func (in *inbox) release(cl *claim, messages int) {
	if in.out[cl] -= messages; in.out[cl] == 0 {
		delete(in.out, cl)
		in.returned.broadcast()
	}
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
	in.release(cl, in.out[cl])
}

func (in *inbox) wake() { in.arrived.broadcast() }

func (in *inbox) drain(ctx context.Context) {
	c := in.consumer
	drained := func() bool {
		for cl := range in.out {
			if cl.stopped {
				return c.closed
			}
		}
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.DrainTimeout)
	defer cancel()
	_ = in.returned.await(ctx, &c.mu, func() bool { return drained() || in.blocked > 0 })
	ctx, cancel = context.WithTimeout(ctx, batchPatience)
	defer cancel()
	_ = in.returned.await(ctx, &c.mu, drained)
}

func (in *inbox) close() { in.returned.broadcast() }
