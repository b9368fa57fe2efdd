package redisdedup

import (
	"context"
	"time"

	"github.com/go-redsync/redsync/v4/redis"
)

// pool is what redsync reaches Redis through. Taking a lock becomes a claim, which
// joins a batch and also reads the marker. Extending and freeing a lock are rare,
// and stay redsync's own scripts on go-redis.
type pool struct {
	guard *Guard
	plain redis.Pool
}

// claim is a request for an id's lock, and the answer of lua/claim.lua. redsync
// passes nothing but a context on to its pool, so claim is one.
type claim struct {
	context.Context
	delivery *delivery

	reply any
	err   error
	// landed is closed once no request for the lock is on its way.
	landed <-chan struct{}
}

type claimKey struct{}

// Value implements context.Context.
func (c *claim) Value(key any) any {
	if key == (claimKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// token returns 0 unless the lock was granted.
func (c *claim) token() (token int64, again bool) {
	token, _ = c.reply.(int64)
	return max(token, -token), token < 0
}

// Get implements redis.Pool.
func (p *pool) Get(ctx context.Context) (redis.Conn, error) {
	plain, err := p.plain.Get(ctx)
	if c, claiming := ctx.Value(claimKey{}).(*claim); claiming && err == nil {
		return &claimConn{Conn: plain, pool: p, ctx: ctx, claim: c}, nil
	}
	return plain, err
}

// claimConn serves redsync while it tries for a lock.
type claimConn struct {
	redis.Conn
	pool  *pool
	ctx   context.Context
	claim *claim
}

// SetNX implements redis.Conn.
func (c *claimConn) SetNX(lock, owner string, _ time.Duration) (bool, error) {
	d := c.claim.delivery
	c.claim.reply, c.claim.landed, c.claim.err = c.pool.guard.perform(c.ctx, step{
		record: d.record, lock: lock, args: []any{owner, d.origin, &d.message.Topic}, size: len(d.record) + len(lock),
	})
	token, _ := c.claim.token()
	return c.claim.err == nil && token != 0, c.claim.err
}

// Eval implements redis.Conn. redsync calls it to free a lock that it failed to
// get. Mostly the claim has said that there is none. If it is in doubt, the lock is
// freed in the background, since the caller may have gone and the claim not landed.
func (c *claimConn) Eval(release *redis.Script, keysAndArgs ...any) (any, error) {
	if token, _ := c.claim.token(); token != 0 || c.claim.err != nil {
		go func() {
			<-c.claim.landed
			ctx, cancel := context.WithTimeout(context.Background(), patience)
			defer cancel()
			if plain, err := c.pool.plain.Get(ctx); err == nil {
				_, _ = plain.Eval(release, keysAndArgs...) // Failing that, the lock runs out.
			}
		}()
	}
	return int64(0), nil
}
