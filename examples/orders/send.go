package main

import (
	"context"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/producer"
)

func (s *shop) sendAll(ctx context.Context, rounds []round) error {
	p, err := s.newProducer()
	if err != nil {
		return err
	}
	defer func() { _ = p.Close() }() // Flush has reported every failure that matters
	if err := s.confirmStranded(ctx, p); err != nil {
		return err
	}
	for _, r := range rounds {
		if err := s.sendRound(ctx, p, r); err != nil {
			return err
		}
	}
	return nil
}

func (s *shop) send(ctx context.Context, p *producer.Producer, orders []entry) error {
	for _, e := range orders {
		if err := p.SendAsync(ctx, s.tickets.issue(e.message(s.db.topic)), nil); err != nil {
			return fmt.Errorf("order %q: %w", e.ID, err)
		}
	}
	return nil
}

// message is the same however the order came, so that the store knows its copies.
func (e entry) message(topic string) kafka.Message {
	return producer.WithID(kafka.Message{Topic: topic, Key: []byte(e.Customer), Value: e.body}, e.ID)
}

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
