// Package retry paces repeated attempts.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Backoff gives waits that double, with jitter. It is not safe for concurrent use.
type Backoff struct{ backoff.ExponentialBackOff }

// New returns a Backoff whose waits grow from about first to about longest.
func New(first, longest time.Duration) *Backoff {
	return &Backoff{backoff.ExponentialBackOff{
		InitialInterval:     first,
		MaxInterval:         longest,
		Multiplier:          2,
		RandomizationFactor: 0.2,
	}}
}

// Wait sleeps for the next interval. It returns ctx's error if ctx ends first.
func (b *Backoff) Wait(ctx context.Context) error {
	timer := time.NewTimer(b.NextBackOff())
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
