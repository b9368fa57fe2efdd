package redisdedup

import (
	"context"
	"fmt"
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
	groups := [2]struct {
		call
		steps []*step
	}{
		{call: call{script: finishScript, args: []any{tag, reserved}}},
		{call: call{script: claimScript, keys: []any{g.keys.horizons}, args: []any{g.leaseMillis()}}},
	}
	for _, s := range steps {
		group := &groups[1]
		if s.finishing {
			group = &groups[0]
		}
		group.keys = append(group.keys, &s.record, &s.lock)
		group.args = append(group.args, s.args...)
		group.steps = append(group.steps, s)
	}
	var calls []*call
	for i := range groups {
		if len(groups[i].steps) > 0 {
			calls = append(calls, &groups[i].call)
		}
	}

	// A batch serves many callers, so none of their contexts may end it.
	g.link.send(context.Background(), true, calls...)

	for _, group := range groups {
		if group.err == nil && len(group.replies) != len(group.steps) {
			group.err = fmt.Errorf("the script gave %d replies for %d ids", len(group.replies), len(group.steps))
		}
		for i, s := range group.steps {
			if s.err = group.err; s.err == nil {
				s.reply = group.replies[i]
			}
		}
	}
}

// leaseMillis rounds up, so that Redis never ends a lock before its holder expects.
func (g *Guard) leaseMillis() int64 { return (g.config.LeaseTime.Microseconds() + 999) / 1000 }
