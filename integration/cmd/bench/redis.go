package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
)

// manyKeys spreads the messages evenly over any number of workers.
const manyKeys = 1_000_000

func redisGuard(ctx context.Context, r *rig) (contest, error) {
	var options *redis.Options
	// A rewrite of the append-only file would fall on whichever side ran just then.
	s, err := r.serve(ctx, "redis", func(url string) (err error) {
		options, err = redis.ParseURL(url)
		return err
	}, "--auto-aof-rewrite-percentage", "0")
	if err != nil {
		return contest{}, err
	}
	r.afterRow(s.stop)
	ours, peer, err := r.newStreams(ctx)
	if err != nil {
		return contest{}, err
	}
	client := redis.NewClient(new(*options))
	r.afterRow(client.Close)
	guard, err := redisdedup.New(ctx, client, redisdedup.Config{Name: storeName})
	if err != nil {
		return contest{}, err
	}
	var calls atomic.Int64
	handler := guard.Handler(func(context.Context, *redisdedup.Lease, *consumer.Message) error {
		calls.Add(1)
		return nil
	})
	marked := func(ctx context.Context, messages []message) (n int64, err error) {
		asked := make([]*consumer.Message, len(messages))
		for i, m := range messages {
			asked[i] = consumer.NewMessage(kafka.Message{Topic: ours.name, Key: []byte(m.key), Value: m.value}, m.id, 1)
		}
		claims, err := guard.Lookup(ctx, asked)
		for _, claim := range claims {
			if claim.State == dedup.ClaimApplied {
				n++
			}
		}
		return n, err
	}
	return contest{
		work: "an empty handler under a lock and a marker, on Redis with appendfsync always",
		size: r.sized(48_000),
		ours: markingTrial(ours, byConsumer(handler), &calls, marked),
		peer: byRedsync(peer, *options),
	}, nil
}

// markingTrial drains a backlog, and fails unless each message has a marker and the handler was called as many times.
func markingTrial(s stream, consume consumption, calls *atomic.Int64, marked func(context.Context, []message) (int64, error)) trial {
	return func(ctx context.Context, r run) ([]float64, error) {
		messages, _ := paymentBacklog(r.size, manyKeys)
		figures, err := s.drain(ctx, messages, r.profile, consume)
		if err != nil {
			return nil, errors.Join(err, s.crashed())
		}
		markers, err := marked(ctx, messages)
		if called := calls.Swap(0); err == nil && (markers != int64(r.size) || called != markers) {
			err = fmt.Errorf("%w: %d messages made %d calls and %d markers", errWrongWork, r.size, called, markers)
		}
		return figures, err
	}
}
