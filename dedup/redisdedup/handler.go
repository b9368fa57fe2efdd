package redisdedup

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
)

// Handler returns what consumer.Run needs to run fn to completion once for each
// message. fn's context ends, with the cause ErrLockLost, if its lock is lost.
//
// fn is not called for duplicates and conflicts. A message whose lock another
// worker holds is not committed: it comes again, without counting an attempt. The
// handler parks nothing, so a permanent error, such as that for a message with no
// id, goes to the consumer.
func (g *Guard) Handler(fn func(ctx context.Context, lease *Lease, m *consumer.Message) error) consumer.Handler {
	return handler{guard: g, HandlerFunc: func(ctx context.Context, m *consumer.Message) error {
		fingerprint, err := g.identify(m)
		if err != nil {
			return consumer.Permanent(fmt.Errorf("redisdedup: %w", err))
		}
		d := g.newDelivery(&m.Message, m.ID(), fingerprint)
		_, failure, err := g.deliver(ctx, d, func(ctx context.Context, lease *Lease) ([]byte, error) {
			return nil, fn(ctx, lease, m)
		})
		if err == nil || errors.Is(err, dedup.ErrConflict) || errors.Is(err, ErrDiscarded) {
			return failure
		}
		return about(m.Topic, m.ID(), err)
	}}
}

// handler takes single messages, so that a worker that dies leaves one effect in
// doubt and no more. The workers' round trips are shared beneath, in the batcher.
type handler struct {
	consumer.HandlerFunc
	guard *Guard
}

// Maintain implements consumer.Handler.
func (h handler) Maintain(ctx context.Context, _ []string) error {
	h.guard.keepPruning(ctx)
	return nil
}

// identify returns m's fingerprint, or why the guard cannot take m.
func (g *Guard) identify(m *consumer.Message) (fingerprint dedup.Fingerprint, err error) {
	if err := m.IDError(); err != nil {
		return fingerprint, err
	}
	request := dedup.Request{Scope: m.Topic, ID: m.ID(), Key: m.Key, Payload: m.Value}
	if err := request.Validate(); err != nil {
		return fingerprint, err
	}
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("Config.Fingerprint panicked: %v", value)
		}
	}()
	return g.config.Fingerprint(request), nil
}
