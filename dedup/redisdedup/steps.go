package redisdedup

import (
	"context"
	"slices"
)

// perform has s run in some batch, again and again until it is confirmed or ctx
// ends. After an error s may have run, or may yet until landed is closed.
func (g *Guard) perform(ctx context.Context, s step) (reply any, landed <-chan struct{}, err error) {
	s.ended = ctx.Done()
	err = persist(ctx, func() error {
		try := s
		landed = g.steps.add(&try)
		select {
		case <-landed:
			reply = try.reply
			return try.err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return reply, landed, err
}

// sendSteps makes one call of all the finishes, and one of all the claims.
// Finishes go first, since they free locks.
func (g *Guard) sendSteps(steps []*step) {
	tag := ""
	if g.link.server.Load().clustered {
		tag = g.keys.tag
	}
	finishes := &call{script: finishScript, args: []any{tag, reserved}}
	claims := &call{script: claimScript, keys: []any{g.keys.horizons}, args: []any{g.leaseMillis()}}
	finishing, claiming := make([]*step, 0, len(steps)), make([]*step, 0, len(steps))
	for _, s := range steps {
		if s.finishing {
			finishing = append(finishing, s)
		} else {
			claiming = append(claiming, s)
		}
	}
	var calls []*call
	if len(finishing) > 0 {
		calls = append(calls, finishes.load(finishing))
	}
	if len(claiming) > 0 {
		calls = append(calls, claims.load(claiming))
	}
	// A batch serves many callers, so none of their contexts may end it.
	g.link.send(context.Background(), true, calls...)
	finishes.unload(finishing)
	claims.unload(claiming)
}

func (c *call) load(steps []*step) *call {
	c.keys, c.args = slices.Grow(c.keys, 2*len(steps)), slices.Grow(c.args, 3*len(steps))
	for _, s := range steps {
		c.keys, c.args = append(c.keys, &s.record), append(c.args, s.args...)
	}
	for _, s := range steps {
		c.keys = append(c.keys, &s.lock)
	}
	return c
}

func (c *call) unload(steps []*step) {
	for i, s := range steps {
		if s.err = c.err; s.err == nil {
			s.reply = c.replies[i]
		}
	}
}

// leaseMillis rounds up, so that Redis never ends a lock before its holder expects.
func (g *Guard) leaseMillis() int64 { return (g.config.LeaseTime.Microseconds() + 999) / 1000 }
