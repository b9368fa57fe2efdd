package redisdedup

import (
	"context"

	"github.com/onceward/onceward/dedup/internal/crashpoint"
)

// deliverUnder is deliver, with a stop at each crash point if a test has set a hook.
func (g *Guard) deliverUnder(ctx context.Context, hook crashpoint.Hook, run []*delivery) progress {
	if hook == nil {
		return g.deliver(ctx, run)
	}
	for _, d := range run {
		fn := d.fn
		d.fn = func(ctx context.Context, lease *Lease) ([]byte, error) {
			expire := lease.lock.unlock
			hook(crashpoint.Point{Kind: crashpoint.Call, Expire: expire})
			value, err := fn(ctx, lease)
			if err == nil && hook(crashpoint.Point{Kind: crashpoint.Commit, Expire: expire}) {
				return nil, inDoubt(crashpoint.ErrInjected)
			}
			return value, err
		}
	}
	made := g.deliver(ctx, run)
	if made.settled > 0 && hook(crashpoint.Point{Kind: crashpoint.Committed}) {
		made.settled, run[0].err = 0, inDoubt(crashpoint.ErrInjected)
	}
	return made
}
