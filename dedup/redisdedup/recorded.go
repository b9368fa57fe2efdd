package redisdedup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// RecordedRetention returns the Config.Retention of the service that uses the store,
// whatever g's own is, to the millisecond. It is 0 if ids are kept for ever.
//
// A Guard records its Retention when it prunes, as consumer.Run and Do have it do
// from their start. One with none erases the record at the same points. Opening a
// store to look at it, or to discard an id, thus changes nothing.
func (g *Guard) RecordedRetention(ctx context.Context) (time.Duration, error) {
	var recorded int64
	master, err := g.link.master(ctx)
	if err == nil {
		recorded, err = master.HGet(ctx, g.keys.store, "retention").Int64()
	}
	if err != nil && !errors.Is(err, redis.Nil) {
		return 0, fmt.Errorf("redisdedup: read the recorded retention of store %q: %w", g.config.Name, outage(err))
	}
	return time.Duration(recorded) * time.Millisecond, nil
}

// recordRetention waits for no sync, as each pass of pruning does it again.
func (g *Guard) recordRetention(ctx context.Context) error {
	_, err := g.link.read(ctx, &call{script: retentionScript, args: []any{g.config.Retention.Milliseconds()}})
	return err
}

// eraseRetention drops the record of a Retention that g does not have.
func (g *Guard) eraseRetention(ctx context.Context) {
	if !g.pruning.stale.Load() || !g.pruning.stale.Swap(false) {
		return
	}
	if err := g.recordRetention(ctx); err != nil && ctx.Err() != nil {
		g.pruning.stale.Store(true) // for the next caller
	} else if err != nil {
		g.config.Logger.WarnContext(ctx, "cannot erase the record of a former Config.Retention; the next start will", "error", err)
	}
}
