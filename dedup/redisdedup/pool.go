package redisdedup

import (
	"context"
	"slices"
	"time"

	"github.com/go-redsync/redsync/v4/redis"
)

// pool is what redsync reaches Redis through. Taking a lock becomes a claim, which
// joins a batch and also reads the markers. Extending and freeing a lock are rare,
// and stay redsync's own scripts on go-redis.
type pool struct{ plain redis.Pool }

// claim is a request for the lock of a run. redsync passes nothing but a context on
// to its pool, so claim is one.
type claim struct {
	context.Context
	lock      *lock
	run       []*delivery
	confirmed bool

	err error
	// landed is closed once no request for the lock is on its way.
	landed <-chan struct{}
}

// send sets the deliveries' replies, and reports whether any was granted. They go to
// Redis as one step, so that their tokens rise in the order of the messages.
func (c *claim) send(ctx context.Context) bool {
	s := step{ids: len(c.run), confirmed: c.confirmed}
	s.keys = append(make([]any, 0, 1+s.ids), &c.lock.key)
	s.args = append(make([]any, 0, 2+s.ids), &c.lock.owner, s.ids)
	for _, d := range c.run {
		s.keys, s.args = append(s.keys, &d.record), append(s.args, d.origin)
		s.size += len(d.record) + len(d.origin)
	}
	var replies []any
	replies, c.landed, c.err = c.lock.guard.perform(ctx, s)
	for i, reply := range replies {
		c.run[i].reply = reply
	}
	return slices.ContainsFunc(c.run, (*delivery).granted)
}

type claimKey struct{}

// Value implements context.Context.
func (c *claim) Value(key any) any {
	if key == (claimKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// Get implements redis.Pool.
func (p *pool) Get(ctx context.Context) (redis.Conn, error) {
	if c, claiming := ctx.Value(claimKey{}).(*claim); claiming {
		return &claimConn{ctx: ctx, claim: c}, nil
	}
	return p.plain.Get(ctx)
}

// claimConn serves redsync while it tries for a lock, which takes only the methods below.
type claimConn struct {
	redis.Conn
	ctx   context.Context
	claim *claim
}

// SetNX implements redis.Conn.
func (c *claimConn) SetNX(string, string, time.Duration) (bool, error) {
	granted := c.claim.send(c.ctx)
	return granted, c.claim.err
}

// Eval implements redis.Conn. redsync calls it to free a lock that it failed to
// get. Where there may be one, lock.abandon does that, once the claim has landed.
func (*claimConn) Eval(*redis.Script, ...any) (any, error) { return int64(0), nil }

// Close implements redis.Conn.
func (*claimConn) Close() error { return nil }
