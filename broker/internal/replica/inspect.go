package replica

import "context"

// Extent is how far a replica's log reaches, and how much of it the replica knows to be committed.
type Extent struct {
	Start, Stable, HighWatermark, End int64
}

// Extent answers in any role.
func (p *Partition) Extent() Extent {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Extent{p.log.Start(), p.log.Stable(p.hw), p.hw, p.log.End()}
}

// Peek is log.Read in any role. Damage that it meets does not fail the replica.
func (p *Partition) Peek(from, upTo int64, maxBytes int) ([]byte, error) {
	return p.log.Read(from, upTo, maxBytes)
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
