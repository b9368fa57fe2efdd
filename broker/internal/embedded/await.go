package embedded

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/quorum"
)

// Await returns once check accepts the views of all the given nodes at the same
// moment. It returns early if one of them fails.
func (c *Cluster) Await(ctx context.Context, nodes func() []int32, check func(*quorum.View) bool) error {
	for {
		ids := nodes()
		if len(ids) == 0 {
			return errors.New("no node is running")
		}
		var behind *quorum.View
		for _, id := range ids {
			r := c.run(id)
			if r == nil {
				return ErrClosed
			}
			select {
			case <-r.done:
				return cmp.Or(r.err, ErrClosed)
			default:
			}
			if view := r.View(); !c.knowsOf(view, ids) || !check(view) {
				behind = view
			}
		}
		if behind == nil {
			return nil
		}
		select {
		case <-behind.Outdated():
		case <-time.After(quorum.Tick(c.Config.SessionTimeout)): // to notice a node that fails
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// knowsOf reports whether a view has the present run of each of the nodes as live.
func (c *Cluster) knowsOf(view *quorum.View, ids []int32) bool {
	return view.Controller != controller.NoLeader && !slices.ContainsFunc(ids, func(id int32) bool {
		r := c.run(id)
		return r == nil || !r.In(view.Image) || !view.Live(id)
	})
}

// AwaitService returns once each partition takes writes, or is known to have
// lost too much for an election. A node that runs alone cannot wait for peers
// that may be down, and waits to be in sync instead. All nodes must have been started.
func (c *Cluster) AwaitService(ctx context.Context) error {
	var offline map[string]int
	err := c.Await(ctx, c.IDs, func(view *quorum.View) bool {
		offline = map[string]int{}
		for t, p := range view.Partitions() {
			if p.Leader == controller.NoLeader && !view.AwaitsReports(p) {
				offline[t.Name]++
			} else if !c.ready(t, p) {
				return false
			}
		}
		return view.MissingInternalTopic() == ""
	})
	for topic, partitions := range offline {
		c.Config.Logger.Error("partitions stay offline, as no replica has all their acknowledged records", "topic", topic, "partitions", partitions)
	}
	return err
}

func (c *Cluster) ready(t *controller.Topic, p *controller.Partition) bool {
	if self := int32(c.Config.NodeID); self != 0 {
		return slices.Contains(p.ISR, self) || !slices.Contains(p.Replicas, self)
	}
	return len(p.ISR) >= t.MinISR
}
