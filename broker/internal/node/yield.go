package node

import (
	"context"
	"time"

	"github.com/onceward/onceward/broker/internal/beat"
	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/replica"
)

// election is an operator's request to give partitions back.
type election struct {
	terms []controller.Term
	done  chan struct{}
}

// restoreLeaders gives partitions back when they are due or asked for, until ctx ends.
func (n *Node) restoreLeaders(ctx context.Context) {
	b := newBalancer(n.ID, n.PreferredLeaderDelay)
	var next <-chan time.Time
	for {
		if next == nil && n.PreferredLeaderDelay >= 0 {
			next = time.After(beat.Until(min(n.PreferredLeaderDelay, time.Second) / 2))
		}
		select {
		case <-next:
			next = nil
			if view := n.View(); n.In(view.Image) && !view.Adrift && !n.leaving.Load() {
				n.giveBack(ctx, b.due(view.Image, time.Now()))
			}
		case e := <-n.elections:
			n.giveBack(ctx, e.terms)
			close(e.done)
		case <-ctx.Done():
			return
		}
	}
}

// giveBackOnRequest leaves the work to restoreLeaders, so that it is not cut short when ctx ends.
func (n *Node) giveBackOnRequest(ctx context.Context, terms []controller.Term) error {
	e := election{terms, make(chan struct{})}
	select {
	case n.elections <- e:
	case <-ctx.Done():
	}
	select {
	case <-e.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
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
	var elect controller.Elect
	for _, p := range n.yield(ctx, partitions) {
		elect.Partitions = append(elect.Partitions, termOf[p])
	}
	if len(elect.Partitions) > 0 {
		// With no time-out, since writes must not resume while the proposal can still take effect.
		_ = n.quorum.Propose(ctx, controller.Command{Elect: &elect})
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
