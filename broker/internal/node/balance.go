package node

import (
	"context"
	"maps"
	"time"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/replica"
)

// A partition that comes back within forgetAfter waits twice as long as the time
// before, up to longestDelay, so that a node that keeps failing seldom leads.
const (
	longestDelay = 5 * time.Minute
	forgetAfter  = 2 * longestDelay
)

// balancer decides when a leader gives partitions back to their preferred replicas.
type balancer struct {
	self  int32
	delay time.Duration
	// steady has the partitions that could be given back, and given those that lately were.
	steady map[controller.PartitionID]steady
	given  map[controller.PartitionID]given
}

type steady struct {
	epoch int32
	since time.Time
}

type given struct {
	at   time.Time
	next time.Duration
}

func newBalancer(self int32, delay time.Duration) *balancer {
	return &balancer{self: self, delay: delay, given: map[controller.PartitionID]given{}}
}

// due returns the partitions whose ISR has had the preferred replica, and no
// change, for long enough. It counts them as given back.
func (b *balancer) due(image *controller.Image, now time.Time) (terms []controller.Term) {
	maps.DeleteFunc(b.given, func(_ controller.PartitionID, g given) bool { return now.Sub(g.at) > forgetAfter })
	known := b.steady
	b.steady = map[controller.PartitionID]steady{}
	for _, t := range image.SortedTopics() {
		for i := range t.Partitions {
			p, id := &t.Partitions[i], controller.PartitionID{Topic: t.ID, Index: int32(i)}
			if p.Leader != b.self || !p.CanRestore() {
				continue
			}
			s, ok := known[id]
			if !ok || s.epoch != p.Epoch {
				s = steady{p.Epoch, now}
			}
			if delay := max(b.delay, b.given[id].next); now.Sub(s.since) >= delay {
				terms = append(terms, controller.Term{Partition: id, LeaderEpoch: p.LeaderEpoch})
				b.given[id] = given{now, min(2*delay, longestDelay)}
			} else {
				b.steady[id] = s
			}
		}
	}
	return terms
}

// restoreLeaders runs until ctx ends.
func (n *Node) restoreLeaders(ctx context.Context) {
	if n.PreferredLeaderDelay < 0 {
		return
	}
	b := newBalancer(n.ID, n.PreferredLeaderDelay)
	ticker := time.NewTicker(min(n.PreferredLeaderDelay, time.Second) / 2)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if view := n.View(); n.In(view.Image) && !view.Adrift && !n.leaving.Load() {
			n.giveBack(ctx, b.due(view.Image, time.Now()))
		}
	}
}

// giveBack passes on the lead of those partitions whose followers come to hold all that this node has taken.
func (n *Node) giveBack(ctx context.Context, terms []controller.Term) {
	partitions := make([]*replica.Partition, 0, len(terms))
	termOf := map[*replica.Partition]controller.Term{}
	for _, term := range terms {
		if p := n.replicas.Partition(term.Partition); p != nil {
			partitions, termOf[p] = append(partitions, p), term
			defer p.Resume()
		}
	}
	ctx, cancel := context.WithTimeout(ctx, n.SessionTimeout)
	defer cancel()
	var elect controller.Elect
	for _, p := range n.yield(ctx, partitions) {
		elect.Partitions = append(elect.Partitions, termOf[p])
	}
	if len(elect.Partitions) > 0 {
		_ = n.quorum.Propose(ctx, controller.Command{Elect: &elect}) // if it has no effect, the partitions come due again
	}
}

// yield stops the partitions taking writes. It waits a little for their
// followers, and returns the partitions in which they have all that was taken.
func (n *Node) yield(ctx context.Context, partitions []*replica.Partition) (settled []*replica.Partition) {
	ctx, cancel := context.WithTimeout(ctx, n.SessionTimeout/3)
	defer cancel()
	for _, p := range partitions {
		p.Yield()
	}
	for _, p := range partitions {
		if p.AwaitCommitted(ctx) {
			settled = append(settled, p)
		}
	}
	return settled
}
