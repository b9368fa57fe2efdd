package redisdedup

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/internal/crashpoint"
	"github.com/onceward/onceward/internal/telemetry"
)

// Handler returns what consumer.Run needs to run fn to completion once for each
// message. fn's context ends, with the cause ErrLockLost, if its lock is lost.
//
// fn is not called for duplicates and conflicts. A message whose lock another
// worker holds is not committed: it comes again, without counting an attempt. The
// handler parks nothing, so a permanent error, such as that for a message with no
// id, goes to the consumer.
//
// Each worker takes a run of messages, which share their waits for Redis. It still
// calls fn for one at a time, and writes each marker before the next call, so a
// worker that dies leaves one effect in doubt and no more.
func (g *Guard) Handler(fn func(ctx context.Context, lease *Lease, m *consumer.Message) error) consumer.Handler {
	return &handler{guard: g, fn: fn}
}

type handler struct {
	guard *Guard
	fn    func(ctx context.Context, lease *Lease, m *consumer.Message) error
	pacer pacer
}

// Pace implements consumer.Handler.
func (h *handler) Pace() consumer.Pace {
	return consumer.Pace{MaxRun: h.pacer.size(), Workers: int(h.pacer.workers.Load())}
}

// Handle implements consumer.Handler. It finishes a prefix of messages, and so
// keeps whatever order the consumer was asked for.
func (h *handler) Handle(ctx context.Context, messages []*consumer.Message) []error {
	run, err := h.prepare(messages[:min(len(messages), maxCallIDs)])
	var made progress
	if len(run) > 0 {
		made = h.guard.deliverUnder(ctx, crashpoint.From(ctx), run)
		h.pacer.learn(len(run), made)
		h.observeWithheld(ctx, messages, run[:made.settled])
	}
	if made.settled == len(messages) {
		return nil
	}
	if made.settled < len(run) {
		d := run[made.settled]
		if err = d.failure; d.err != nil {
			err = about(d.scope, d.id, d.err)
		}
	}
	results := make([]error, len(messages))
	for i := made.settled; i < len(results); i++ {
		results[i] = consumer.ErrNotReached
	}
	if err != nil {
		results[made.settled] = err
	}
	return results
}

// prepare stops at the first message that the guard cannot take, and says why.
func (h *handler) prepare(messages []*consumer.Message) ([]*delivery, error) {
	run := make([]*delivery, 0, len(messages))
	for _, m := range messages {
		fingerprint, err := h.guard.identify(m)
		if err != nil {
			return run, consumer.Permanent(fmt.Errorf("redisdedup: %w", err))
		}
		run = append(run, h.guard.newDelivery(&m.Message, m.ID(), fingerprint, func(ctx context.Context, lease *Lease) ([]byte, error) {
			return nil, telemetry.From(ctx).Handle(ctx, telemetry.Process, observed(m), func(ctx context.Context) error { return h.fn(ctx, lease, m) })
		}))
	}
	return run, nil
}

// observeWithheld traces those of messages that were settled without a call of fn.
func (h *handler) observeWithheld(ctx context.Context, messages []*consumer.Message, settled []*delivery) {
	for i, d := range settled {
		if d.attempted {
			continue
		}
		outcome := telemetry.Duplicate
		if errors.Is(d.err, dedup.ErrConflict) {
			outcome = telemetry.Conflict
		}
		telemetry.From(ctx).Withheld(ctx, observed(messages[i]), h.guard.config.Name, outcome)
	}
}

func observed(m *consumer.Message) telemetry.Delivery {
	return telemetry.Delivery{Message: &m.Message, ID: m.ID(), Attempt: m.Attempt()}
}

// Park implements consumer.Handler.
func (*handler) Park(context.Context, *consumer.Message, error) error { return consumer.ErrCannotPark }

// Maintain implements consumer.Handler.
func (h *handler) Maintain(ctx context.Context, _ []string) error {
	h.guard.keepPruning(ctx)
	return nil
}

// identify returns m's fingerprint, or why the guard cannot take m.
func (g *Guard) identify(m *consumer.Message) (fingerprint dedup.Fingerprint, err error) {
	if err := m.IDError(); err != nil {
		return fingerprint, err
	}
	request := dedup.Request{Scope: m.FirstTopic(), ID: m.ID(), Key: m.Key, Payload: m.Value}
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
