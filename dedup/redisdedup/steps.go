package redisdedup

import (
	"context"
	"slices"
)

// A call of a script is bounded, as Redis serves nobody else while it runs.
const (
	maxCallIDs  = 256
	maxCallArgs = 8192
)

// perform has s run in some batch, again and again until it succeeds or ctx ends,
// and returns a reply for each of its ids. After an error s may have run, or may
// yet until landed is closed.
func (g *Guard) perform(ctx context.Context, s step) (replies []any, landed <-chan struct{}, err error) {
	s.ended = ctx.Done()
	steps := g.hasty
	if s.confirmed && g.link.waits() {
		steps = g.patient
	}
	err = persist(ctx, func() error {
		try := s
		landed = steps.add(&try)
		select {
		case <-landed:
			replies = try.replies
			return try.err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return replies, landed, err
}

// sendSteps sends a batch in one round trip. Finishes go first, since they free locks.
func (g *Guard) sendSteps(steps []*step) {
	tag := ""
	if g.link.server.Load().clustered {
		tag = g.keys.tag
	}
	var (
		calls []*call
		parts [][]*step
	)
	for _, finishing := range []bool{true, false} {
		rest := slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { return s.finishing != finishing })
		for len(rest) > 0 {
			c := &call{script: claimScript, keys: []any{g.keys.horizons}, args: []any{g.keys.locks, g.leaseMillis()}}
			if finishing {
				c = &call{script: finishScript, args: []any{tag, reserved}}
			}
			n := c.load(rest)
			calls, parts, rest = append(calls, c), append(parts, rest[:n]), rest[n:]
		}
	}
	// A batch serves many callers, so none of their contexts may end it.
	g.link.send(context.Background(), slices.ContainsFunc(steps, func(s *step) bool { return s.confirmed }), calls...)
	for i, c := range calls {
		c.unload(parts[i])
	}
}

// load adds as many of steps as fit, and at least one, and returns their number.
func (c *call) load(steps []*step) (n int) {
	var ids, keys, args int
	for _, s := range steps {
		if n > 0 && (ids+s.ids > maxCallIDs || args+len(s.args) > maxCallArgs) {
			break
		}
		n, ids, keys, args = n+1, ids+s.ids, keys+len(s.keys), args+len(s.args)
	}
	c.keys, c.args = slices.Grow(c.keys, keys), slices.Grow(c.args, args)
	for _, s := range steps[:n] {
		c.keys, c.args = append(c.keys, s.keys...), append(c.args, s.args...)
	}
	return n
}

func (c *call) unload(steps []*step) {
	replies := c.replies
	for _, s := range steps {
		if s.err = c.err; s.err == nil {
			s.replies, replies = replies[:s.ids], replies[s.ids:]
		}
	}
}

// leaseMillis rounds up, so that Redis never ends a lock before its holder expects.
func (g *Guard) leaseMillis() int64 { return (g.config.LeaseTime.Microseconds() + 999) / 1000 }
