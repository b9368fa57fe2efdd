package main

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/consumer"
)

// job is a part of the running shop. It returns nil when its context ends.
type job func(context.Context) error

// trade runs the consumers, the relay, the mailer and others until work has returned, or one of them fails.
func (s *shop) trade(ctx context.Context, work job, others ...job) error {
	tasks, ctx := errgroup.WithContext(ctx)
	open, closeShop := context.WithCancel(ctx)
	defer closeShop()
	handler := s.handler(s.db)
	for range consumers {
		tasks.Go(func() error {
			return s.keepConsuming(open, s.db.topic, func(life *lifeline) consumer.Handler { return observed{handler, s, life} })
		})
	}
	tasks.Go(func() error { return s.relay(open) })
	tasks.Go(func() error {
		return s.keepConsuming(open, s.db.confirmationTopic(), func(life *lifeline) consumer.Handler { return mailing{s.mailer.handler, s, life} })
	})
	for _, other := range others {
		tasks.Go(func() error { return other(open) })
	}
	tasks.Go(func() error {
		err := work(open)
		if err == nil {
			closeShop()
		}
		return err
	})
	return tasks.Wait()
}

// sendBatch returns nil once the consumers have handled all the orders, and the mailer all that came of them.
func (s *shop) sendBatch(ctx context.Context, orders []entry) error {
	rounds := plan(orders, s.chaos)
	s.tickets = newTickets(rounds)
	s.faults.mailers.due.Store(s.chaos)
	return s.trade(ctx, func(ctx context.Context) error {
		if err := s.sendAll(ctx, rounds); err != nil {
			return err
		}
		return s.awaitCommitted(ctx, s.db.confirmationTopic())
	}, s.showProgress, func(ctx context.Context) error {
		return s.failOnStall(ctx, func() string { return s.tickets.progress().String() })
	})
}
