package controller

import "slices"

// Elect asks for elections that no failure has called for. The proposer learns
// the outcome from the image.
type Elect struct {
	// Unclean gives offline partitions a leader even at the cost of acknowledged
	// records. Without it, the lead goes to preferred replicas that are in sync.
	Unclean    bool `json:",omitempty"`
	Partitions []Term
}

// Term is a partition under one leader epoch. A command that names it is void once that has ended.
type Term struct {
	Partition   PartitionID
	LeaderEpoch int32
}

// Preferred is the replica that leads when all is well.
func (p *Partition) Preferred() int32 { return p.Replicas[0] }

// CanRestore reports whether the preferred replica is in sync and does not lead.
func (p *Partition) CanRestore() bool {
	return p.Leader != p.Preferred() && slices.Contains(p.ISR, p.Preferred())
}

func (e editor) electOnRequest(c *Elect) {
	for _, term := range c.Partitions {
		e.edit(term.Partition, func(t *Topic, p *Partition) bool {
			if p.LeaderEpoch != term.LeaderEpoch {
				return false
			}
			if c.Unclean {
				lenient := *t
				lenient.Unclean = !Internal(t.Name)
				e.elect(&lenient, p)
			} else if p.CanRestore() {
				p.setLeader(p.Preferred())
			}
			return p.LeaderEpoch != term.LeaderEpoch
		})
	}
}
