package replica

import "context"

// Extent is how far a replica's log reaches, and how much of it the replica knows to be committed.
type Extent struct {
	Start, HighWatermark, End int64
	// Dir holds the log, within the node's folder.
	Dir string
}

// Extent answers in any role.
func (p *Partition) Extent() Extent {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Extent{p.log.Start(), p.hw, p.log.End(), p.dir}
}

// Step is a point at which a simulated machine can hold a node up.
type Step int

// The steps.
const (
	// Fetching comes before each of a follower's fetches.
	Fetching Step = iota
	// Syncing comes before each round of syncs.
	Syncing
)

// brakes is what Config.FS also has on a simulated machine. They are called with
// no lock held, since simulated time stands still while a goroutine waits for one.
type brakes interface {
	BeforeFetch(context.Context)
	BeforeSync(context.Context)
}

func (s *Set) brake(ctx context.Context, before Step) {
	if b, ok := s.FS.(brakes); ok && before == Fetching {
		b.BeforeFetch(ctx)
	} else if ok {
		b.BeforeSync(ctx)
	}
}
