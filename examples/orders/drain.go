package main

import (
	"context"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/retry"
)

// awaitDrained returns once nothing is left on its way of the orders that were in the outbox or on their topic.
func (s *shop) awaitDrained(ctx context.Context) error {
	if err := s.awaitCommitted(ctx, s.db.topic); err != nil {
		return err
	}
	return s.awaitCommitted(ctx, s.db.confirmationTopic())
}

// awaitCommitted returns once the outbox is empty and the topic's group has committed
// all of it. What the handlers really did has no say, so the audit is independent.
// Calls must take turns: each goes on from where the last one stopped.
func (s *shop) awaitCommitted(ctx context.Context, topic string) error {
	if s.committed[topic] == nil {
		s.committed[topic] = map[int]int64{}
	}
	rest := consumer.Range{Topic: topic, Offsets: s.committed[topic]}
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
