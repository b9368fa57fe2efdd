package main

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
)

type redsyncTuning struct{ Workers int }

// byRedsync is the usual recipe: lock, look for the marker, handle, set it, unlock.
func byRedsync(s stream, options redis.Options) tuner {
	peer := func(t redsyncTuning) trial {
		return func(ctx context.Context, r run) (figures []float64, err error) {
			options.PoolSize = t.Workers
			client := redis.NewClient(new(options))
			defer func() { err = errors.Join(err, client.Close()) }()
			if err := fillPool(ctx, client, t.Workers); err != nil {
				return nil, err
			}
			var calls atomic.Int64
			locks := redsync.New(goredis.NewPool(client))
			work := func(ctx context.Context, id string, _ []byte) error {
				mutex := locks.NewMutex("lock:" + id)
				if err := mutex.LockContext(ctx); err != nil {
					return err
				}
				done, err := client.Exists(ctx, "done:"+id).Result()
				if err == nil && done == 0 {
					calls.Add(1)
					err = client.Set(ctx, "done:"+id, 1, 0).Err()
				}
				_, unlockErr := mutex.UnlockContext(ctx)
				return errors.Join(err, unlockErr)
			}
			marked := func(ctx context.Context, messages []message) (int64, error) {
				keys := make([]string, len(messages))
				for i, m := range messages {
					keys[i] = "done:" + m.id
				}
				return client.Exists(ctx, keys...).Result()
			}
			return markingTrial(s, byWorkers(slices.Repeat([]worker{work}, t.Workers)), &calls, marked)(ctx, r)
		}
	}
	return search(redsyncTuning{128}, peer, vary(func(t *redsyncTuning) *int { return &t.Workers }, 32, 64, 256))
}

// fillPool opens n connections at once, so that no run is timed while it connects.
func fillPool(ctx context.Context, client *redis.Client, n int) (err error) {
	for range n {
		conn := client.Conn()
		defer func() { err = errors.Join(err, conn.Close()) }()
		if err := conn.Ping(ctx).Err(); err != nil {
			return err
		}
	}
	return nil
}
