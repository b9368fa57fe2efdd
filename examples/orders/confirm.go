package main

import (
	"context"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/producer"
)

// relay takes confirmations from the outbox to their topic until ctx ends.
func (s *shop) relay(ctx context.Context) error {
	p, err := s.newProducer()
	if err != nil {
		return err
	}
	defer func() { _ = p.Close() }() // what it failed to send stays in the outbox
	return s.db.outbox.Relay(p).Run(ctx)
}

func (s *shop) newProducer() (*producer.Producer, error) {
	// Close has something to wait for only when the run is being abandoned.
	return producer.New(producer.Config{Brokers: s.brokers, Logger: s.logger, CloseTimeout: time.Millisecond})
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

// awaitCommitted returns once the outbox is empty and the topic's group has committed
// all of it. What the handlers really did has no say, so the audit is independent.
func (s *shop) awaitCommitted(ctx context.Context, topic string) error {
	rest := consumer.Range{Topic: topic, Offsets: map[int]int64{}}
	for backoff := retry.New(5*time.Millisecond, 100*time.Millisecond); ; {
		backlog, err := s.db.outbox.Backlog(ctx)
		if err != nil {
			return err
		}
		done := backlog.Messages == 0
		for m, err := range consumer.Scan(ctx, consumer.Config{Brokers: s.brokers, GroupID: topic, Logger: s.logger}, rest) {
			if err != nil {
				return err
			}
			if done = done && m.Committed; !m.Committed {
				break
			}
			rest.Offsets[m.Partition] = m.Offset + 1
			s.moved.Add(1)
		}
		if done {
			return nil
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}
