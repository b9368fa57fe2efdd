package redisdedup

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/dedup"
)

// Lease is one attempt at a message, under its lock. It is valid until the
// function that got it returns, and is not safe for concurrent use.
type Lease struct {
	lock      *lock
	scope, id string
	token     int64
	again     bool
	queue     redis.Pipeliner
}

// IdempotencyKey is 32 hexadecimal digits that are the same in every attempt at
// the message, in any process, and differ between messages and between stores.
// Give it to the system that the handler calls.
func (l *Lease) IdempotencyKey() string {
	return dedup.IdempotencyKey(l.lock.guard.config.Name, l.scope, l.id)
}

// Token is greater than that of every lease that the store gave before, for any
// id. A system that refuses tokens below the highest that it has seen for an
// entity is safe from a worker that wakes after its lock has run out.
func (l *Lease) Token() int64 { return l.token }

// MayHaveRun reports whether an earlier attempt took the lock and left no marker.
// It may have done all, some or none of its work, but none of its queued commands ran.
func (l *Lease) MayHaveRun() bool { return l.again }

// Queue collects commands, which run in one step with the marker if the handler
// returns nil and the lock is still held. Their replies are never filled in, so
// read with the client itself.
func (l *Lease) Queue() Commands {
	if l.queue == nil {
		l.queue = l.lock.guard.link.client.Pipeline()
	}
	return l.queue
}

// Commands is the part of go-redis that can be queued on a Lease. Replies are never
// filled in, so Get and the other reads are of no use here.
//
// Do not implement it: only Lease.Queue gives one, and it gains methods as go-redis does.
type Commands interface {
	redis.BitMapCmdable
	redis.GenericCmdable
	redis.GeoCmdable
	redis.HashCmdable
	redis.HyperLogLogCmdable
	redis.JSONCmdable
	redis.ListCmdable
	redis.SetCmdable
	redis.SortedSetCmdable
	redis.StreamCmdable
	redis.StringCmdable
	Publish(ctx context.Context, channel string, message any) *redis.IntCmd
	// Do queues any other command that has a key and that a script may call.
	Do(ctx context.Context, args ...any) *redis.Cmd
}
