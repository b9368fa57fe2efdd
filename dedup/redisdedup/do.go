package redisdedup

import (
	"context"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/internal/traced"
	"github.com/onceward/onceward/internal/retry"
)

// Do calls fn under request's lock, and marks the request done if fn returns
// nil. If it was done before, Do returns the first call's value instead. A call
// that meets another in progress waits for its outcome, or for its lock to run out.
//
// If fn fails or panics, no queued command runs, and Do returns its error or
// passes the panic on. The request may be sent again, but only with the same
// content, as the failed attempt may have had its effect. fn's value may have at
// most dedup.MaxValueBytes bytes. Once fn has returned nil, Do writes the marker
// even if ctx has ended.
//
// Do's own errors wrap those of this package and of package dedup. Under
// Config.Retention, a request whose Time is as old as the ids that are gone fails
// with dedup.ErrExpired, and a call now and then starts pruning in the background.
func (g *Guard) Do(
	ctx context.Context, request dedup.Request, fn func(ctx context.Context, lease *Lease) ([]byte, error),
) (dedup.Result, error) {
	return traced.Do(ctx, g.telemetry, request, func(ctx context.Context) (dedup.Result, error) { return g.do(ctx, request, fn) })
}

func (g *Guard) do(ctx context.Context, request dedup.Request, fn effect) (dedup.Result, error) {
	if err := request.Validate(); err != nil {
		return dedup.Result{}, fmt.Errorf("redisdedup: %w", err)
	}
	m := &kafka.Message{Topic: request.Scope, Partition: -1, Offset: -1, Key: request.Key, Value: request.Payload, Time: request.Time}
	fingerprint := g.config.Fingerprint(request)
	var backoff *retry.Backoff
	for {
		d := g.newDelivery(m, request.ID, fingerprint, fn)
		if g.deliver(ctx, []*delivery{d}); d.err == nil {
			g.eraseRetention(ctx)
			g.pruneIfDue()
			return d.result, d.failure
		}
		if !errors.Is(d.err, errLocked) {
			return dedup.Result{}, about(request.Scope, request.ID, d.err)
		}
		if backoff == nil {
			backoff = retry.New(firstPause, longestPause)
		}
		if err := backoff.Wait(ctx); err != nil {
			return dedup.Result{}, about(request.Scope, request.ID, outage(fmt.Errorf("%w: %w", errLocked, err)))
		}
	}
}

// Discard gives up an id whose attempts have failed, or that is partly applied.
// Its messages are skipped from then on, and Do returns dedup.ErrDiscarded. scope
// is a message's FirstTopic, which for a dead letter or a repartitioned copy is not
// the topic that it was read from. It refuses an id that is unknown, done or locked.
func (g *Guard) Discard(ctx context.Context, scope, id string) error {
	if err := (dedup.Request{Scope: scope, ID: id}).Validate(); err != nil {
		return fmt.Errorf("redisdedup: %w", err)
	}
	refusal, err := g.link.write(ctx, &call{script: discardScript, keys: []any{g.keys.record(scope, id)}, args: []any{g.keys.locks}})
	if err != nil {
		return about(scope, id, inDoubt(err))
	}
	if len(refusal) > 0 {
		return about(scope, id, fmt.Errorf("cannot be discarded: %v", refusal[0]))
	}
	return nil
}
