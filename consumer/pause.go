package consumer

import (
	"github.com/onceward/onceward/consumer/internal/group"
)

// Partition names a partition of a topic.
type Partition struct {
	Topic  string
	Number int
}

func exported(p group.Partition) Partition { return Partition{p.Topic, int(p.Number)} }

// pauses says which partitions are paused, whether or not they are ours.
type pauses struct {
	all    bool
	except map[Partition]bool
}

func (p *pauses) covers(partition group.Partition) bool {
	return p.all != p.except[exported(partition)]
}

// Pause starts no further message of the partitions or, if none is given, of any.
// Work in progress goes on and is committed, and the consumer stays in its group.
// It holds until Resume, even for a partition that is assigned later.
func (c *Consumer) Pause(partitions ...Partition) { c.setPaused(true, partitions) }

// Resume undoes Pause for the partitions or, if none is given, for all.
func (c *Consumer) Resume(partitions ...Partition) { c.setPaused(false, partitions) }

func (c *Consumer) setPaused(paused bool, partitions []Partition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(partitions) == 0 {
		c.pauses = pauses{all: paused}
	}
	for _, p := range partitions {
		switch {
		case paused == c.pauses.all:
			delete(c.pauses.except, p)
		case c.pauses.except == nil:
			c.pauses.except = map[Partition]bool{p: true}
		default:
			c.pauses.except[p] = true
		}
	}
	for _, cl := range c.claims {
		cl.updateHold()
	}
}
