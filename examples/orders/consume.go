package main

import (
	"context"
	"errors"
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

// neverPark keeps an order that fails on its topic, since the audit takes what is committed for
// finished, and would call a parked order lost. A service should keep the default here too.
const neverPark = 100 * 365 * 24 * time.Hour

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
			ParkAfter:      neverPark,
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
