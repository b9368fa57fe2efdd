package main

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
)

// A crashed consumer's partitions lie idle until its session times out, so the
// shop asks for a very short one. A service should keep the default.
const (
	shortSession = 500 * time.Millisecond
	kafkaSession = 6 * time.Second // the least that Apache Kafka allows by default
	drainTimeout = 5 * time.Second
)

// keepConsuming runs a consumer in the group of its topic's name, and a new one after each crash, until ctx ends.
func (s *shop) keepConsuming(ctx context.Context, topic string, handler func(*lifeline) consumer.Handler) error {
	var dying sync.WaitGroup
	defer dying.Wait()
	for session := shortSession; ctx.Err() == nil; {
		life := newLifeline(ctx)
		c, err := consumer.New(consumer.Config{
			Brokers:        s.brokers,
			GroupID:        topic,
			Topics:         []string{topic},
			Dialer:         &kafka.Dialer{DialFunc: life.dial},
			SessionTimeout: session,
			DrainTimeout:   drainTimeout,
			Logger:         s.logger,
		})
		if err != nil {
			return err
		}
		ended := make(chan error, 1)
		dying.Go(func() {
			ended <- c.Run(life.ctx, handler(life))
			_ = c.Close() // an error means only that messages may come again
		})
		select {
		case <-life.ctx.Done():
		case err := <-ended:
			if errors.Is(err, kafka.InvalidSessionTimeout) && session < kafkaSession {
				session = kafkaSession
			} else if err != nil && life.ctx.Err() == nil {
				return err
			}
		}
	}
	return nil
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
