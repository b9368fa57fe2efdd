package replica

import "github.com/onceward/onceward/broker/internal/log"

// Producers lists those that this replica remembers, be it leader or follower.
func (p *Partition) Producers() []log.Producer { return p.log.Producers() }

// Size is how many bytes of batches this replica holds.
func (p *Partition) Size() (int64, error) { return p.log.Size() }
