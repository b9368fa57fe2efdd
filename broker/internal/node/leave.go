package node

import (
	"context"
	"sync"

	"github.com/onceward/onceward/broker/internal/controller"
)

// HandOver prepares a running node for its end. It takes no more writes, lets
// those that it has taken replicate, and answers the requests in flight. With
// toPeers it also leaves to them the office of controller, its partitions and its
// places in the ISRs. What is not done within twice the session time-out is left
// to be handled as a crash would be.
func (n *Node) HandOver(ctx context.Context, toPeers bool) {
	n.leaving.Store(true)
	ctx, cancel := context.WithTimeout(ctx, 2*n.SessionTimeout)
	defer cancel()
	if !n.In(n.View().Image) {
		return
	}
	if toPeers {
		n.quorum.Resign(ctx)
	}
	n.whileQuorate(ctx, func(ctx context.Context) {
		n.yield(ctx, n.replicas.All())
		if self := n.View().Brokers[n.ID]; toPeers && self.Incarnation == n.incarnation {
			_ = n.quorum.Propose(ctx, controller.Command{Fence: &controller.Registration{Node: n.ID, Epoch: self.Epoch}})
		}
	})
	if self := n.View(); toPeers && self.Live(n.ID) && !self.Outnumbered {
		n.Logger.Warn("stopping although the peers have not taken over")
	}
	n.quorum.Retire(ctx)
	ctx, cancel = context.WithTimeout(ctx, n.SessionTimeout/6)
	defer cancel()
	n.server.Drain(ctx)
}

// whileQuorate ends work's context once too many peers are known to be down, or at once if the
// node is adrift already. It outlasts an election that begins meanwhile, as when several nodes
// are stopped together.
func (n *Node) whileQuorate(ctx context.Context, work func(context.Context)) {
	cutOff := n.View().Adrift
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		defer cancel()
		for view := n.View(); !view.Outnumbered && (!cutOff || !view.Adrift); view = n.View() {
			select {
			case <-view.Outdated():
			case <-ctx.Done():
				return
			}
		}
	})
	work(ctx)
}
