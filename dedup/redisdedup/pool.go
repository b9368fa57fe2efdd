package redisdedup

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/go-redsync/redsync/v4/redis"
)

// pool is what redsync reaches Redis through. Taking a lock becomes a claim, which
// joins a batch and also reads the marker. Extending and freeing a lock are rare,
// and stay redsync's own scripts on go-redis.
type pool struct{ plain redis.Pool }

// party is the claims of one run. They go to Redis as one step, so that their
// tokens rise in the order of the messages.
type party struct {
	guard      *Guard
	deliveries []*delivery
	confirmed  bool
	// absent counts the deliveries that redsync has yet to give an owner.
	absent atomic.Int64

	// answered is closed once err and landed, and the deliveries' replies, are set.
	answered chan struct{}
	err      error
	// landed is closed once no request for the locks is on its way.
	landed <-chan struct{}
}

// join returns once the party is answered. The last to join asks for all.
func (p *party) join(ctx context.Context) {
	if p.absent.Add(-1) > 0 {
		<-p.answered
		return
	}
	defer close(p.answered)
	s := step{confirmed: p.confirmed, deliveries: p.deliveries, args: make([]any, 0, 3*len(p.deliveries))}
	for _, d := range p.deliveries {
		s.args = append(s.args, &d.owner, d.origin, &d.scope)
		s.size += len(d.record) + len(d.lock)
	}
	var replies []any
	replies, p.landed, p.err = p.guard.perform(ctx, s)
	for i, reply := range replies {
		p.deliveries[i].reply = reply
	}
}

// claim is a request for one lock. redsync passes nothing but a context on to its
// pool, so claim is one.
type claim struct {
	context.Context
	party    *party
	delivery *delivery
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
func (c *claimConn) SetNX(_, owner string, _ time.Duration) (bool, error) {
	d, p := c.claim.delivery, c.claim.party
	d.owner = owner
	p.join(c.ctx)
	token, _ := d.token()
	return p.err == nil && token != 0, p.err
}

// Eval implements redis.Conn. redsync calls it to free a lock that it failed to
// get. Where there may be one, giveBack does that, for a whole run at once.
func (*claimConn) Eval(*redis.Script, ...any) (any, error) { return int64(0), nil }

// Close implements redis.Conn.
func (*claimConn) Close() error { return nil }
