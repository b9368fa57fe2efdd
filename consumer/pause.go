package consumer

import "github.com/onceward/onceward/consumer/internal/group"

// pauses says which partitions are paused, whether or not they are ours.
type pauses struct {
	all    bool
	except map[Partition]bool
}

func (p *pauses) covers(partition group.Partition) bool {
	return p.all != p.except[exported(partition)]
}

func (p *pauses) set(paused bool, partitions []Partition) {
	for _, partition := range partitions {
		switch {
		case paused == p.all:
			delete(p.except, partition)
		case p.except == nil:
			p.except = map[Partition]bool{partition: true}
		default:
			p.except[partition] = true
		}
	}
}

// Pause starts no further message of the partitions.
// Work in progress goes on and is committed, and the consumer stays in its group.
// It holds until Resume, even for a partition that is assigned later.
func (c *Consumer) Pause(partitions ...Partition) {
	c.changePauses(func(p *pauses) { p.set(true, partitions) })
}

// Resume undoes Pause or PauseAll for the partitions.
func (c *Consumer) Resume(partitions ...Partition) {
	c.changePauses(func(p *pauses) { p.set(false, partitions) })
}

// PauseAll is Pause for every partition, those that are assigned later too.
func (c *Consumer) PauseAll() { c.changePauses(func(p *pauses) { *p = pauses{all: true} }) }

// ResumeAll undoes every Pause and PauseAll.
func (c *Consumer) ResumeAll() { c.changePauses(func(p *pauses) { *p = pauses{} }) }

func (c *Consumer) changePauses(change func(*pauses)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.pauses)
	for _, cl := range c.claims {
		cl.updateHold()
	}
}
