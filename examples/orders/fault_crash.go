package main

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward/consumer"
)

// crashes are those of one kind of consumer.
type crashes struct {
	count atomic.Int64
	due   atomic.Bool // the next consumer to finish a message crashes
}

// observed lets the shop see what a handler has finished, and crash its consumer.
type observed struct {
	consumer.Handler
	shop *shop
	life *lifeline
}

// Handle implements consumer.Handler. A crash comes at the worst moment: the
// database has committed, and the broker will never hear of it.
func (o observed) Handle(ctx context.Context, run []*consumer.Message) []error {
	results := o.Handler.Handle(ctx, run)
	finished := finishedOf(run, results)
	if len(finished) == 0 {
		return results
	}
	o.shop.moved.Add(1)
	ours := slices.ContainsFunc(finished, o.shop.tickets.isOpen)
	if site := o.shop.site; site != nil {
		ours = true // orders that come over HTTP have no tickets
		for _, m := range finished {
			site.ledger.handled(m.ID(), applied)
		}
	}
	if ours && !o.life.cutIfDue(&o.shop.faults.consumers) {
		o.shop.tickets.redeem(finished)
	}
	return results
}

// mailing lets the shop see the mailer's progress, and crash its consumer.
type mailing struct {
	consumer.Handler
	shop *shop
	life *lifeline
}

// Handle implements consumer.Handler.
func (m mailing) Handle(ctx context.Context, run []*consumer.Message) []error {
	results := m.Handler.Handle(ctx, run)
	finished := finishedOf(run, results)
	if len(finished) == 0 {
		return results
	}
	m.shop.moved.Add(1)
	if site := m.shop.site; site != nil {
		for _, confirmation := range finished {
			site.ledger.handled(string(confirmation.Value), confirmed)
		}
	}
	m.life.cutIfDue(&m.shop.faults.mailers)
	return results
}

func finishedOf(run []*consumer.Message, results []error) (finished []*consumer.Message) {
	if results == nil {
		return run
	}
	for i, err := range results {
		if err == nil {
			finished = append(finished, run[i])
		}
	}
	return finished
}

// lifeline is a consumer's sockets. Cutting it looks to the brokers like the
// death of a process: no last commit, and no goodbye.
type lifeline struct {
	ctx context.Context
	end context.CancelFunc

	mu      sync.Mutex
	cut     bool
	sockets []net.Conn
}

func newLifeline(ctx context.Context) *lifeline {
	l := &lifeline{}
	l.ctx, l.end = context.WithCancel(ctx)
	return l
}

func (l *lifeline) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cut {
		return nil, errors.Join(errors.New("this consumer has crashed"), socket.Close())
	}
	l.sockets = append(l.sockets, socket)
	return socket, nil
}

// cutIfDue reports whether the consumer is dead, now or from before.
func (l *lifeline) cutIfDue(c *crashes) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.cut && c.due.CompareAndSwap(true, false) {
		l.cut = true
		for _, socket := range l.sockets {
			_ = socket.Close() // the consumer has closed some itself
		}
		l.end()
		c.count.Add(1)
	}
	return l.cut
}
