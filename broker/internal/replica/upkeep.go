package replica

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/broker/internal/log"
)

const (
	forgetInterval = time.Minute
	// A node reads all its logs again after each start and then every scrubInterval,
	// at scrubRate bytes a second. Followers would otherwise never meet their damage.
	scrubInterval = 24 * time.Hour
	scrubRate     = 8 << 20
	scrubStep     = 1 << 20
)

// upkeep is the state of a replica's slow chores. It belongs to cleanRounds.
type upkeep struct {
	nextForget, nextScrub time.Time
	// The scrub has yet to read the offsets from from up to upTo.
	from, upTo int64
	complained bool
}

func (p *Partition) forgetProducers(now time.Time) error {
	if now.Before(p.upkeep.nextForget) {
		return nil
	}
	p.upkeep.nextForget = now.Add(forgetInterval)
	return p.log.ForgetProducers(now)
}

// scrub reads about budget bytes of the log, and returns what is left of it.
func (p *Partition) scrub(ctx context.Context, budget int, now time.Time) int {
	u := &p.upkeep
	p.mu.Lock()
	idle := p.topic == nil || p.failure.active
	if !idle && u.from >= u.upTo && !now.Before(u.nextScrub) {
		if u.upTo = p.log.End(); u.nextScrub.IsZero() {
			u.upTo = p.log.Unread()
		}
		u.from, u.nextScrub, u.complained = 0, now.Add(scrubInterval), false
		if err := p.log.PruneAside(now); err != nil {
			_ = p.storageError(err)
		}
	}
	p.mu.Unlock()
	for !idle && budget > 0 && u.from < u.upTo {
		next, size, err := p.log.Scrub(u.from, u.upTo, min(budget, scrubStep))
		switch {
		case err == nil:
			u.from, budget = next, budget-size
		case p.mend(ctx, err):
			budget -= scrubStep
		case ctx.Err() == nil:
			p.scrubError(err)
			return budget
		default:
			return 0
		}
	}
	return budget
}

// scrubError gives up a log that cannot be mended, but only while all its peers are there to copy
// from. Until then the rest of it is of more use than none.
func (p *Partition) scrubError(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	others := len(p.peersInSync())
	switch u := &p.upkeep; {
	case !errors.As(err, new(*log.DamageError)):
		u.from = u.upTo // the next pass tries again
		_ = p.storageError(err)
	case others > 0 && others == len(p.state.Replicas)-1, others >= 2:
		u.from = u.upTo
		_ = p.storageError(err)
	case len(p.state.Replicas) == 1:
		u.from = u.upTo
		p.set.Logger.Error("log is damaged, and has no other replica: restore it from a backup", "error", err)
	case !u.complained:
		u.complained = true
		p.set.Logger.Error("log is damaged, and will be copied anew once the other replicas are in sync", "error", err)
	}
}
