package replica

import "github.com/onceward/onceward/broker/internal/log"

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

// Producers lists those that this replica remembers, be it leader or follower.
func (p *Partition) Producers() []log.Producer { return p.log.Producers() }

// Size is how many bytes of batches this replica holds.
func (p *Partition) Size() (int64, error) { return p.log.Size() }
