package quorum

import (
	"slices"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/onceward/onceward/broker/internal/controller"
)

// startSessions is for how many session time-outs after a node's start a peer may just be late.
const startSessions = 10

func (q *Quorum) peersOverdue() bool { return time.Since(q.started) > startSessions*q.SessionTimeout }

// reportFencing warns only of a node that has gone unannounced. One that has
// not come yet is keepLink's to report.
func (l *loop) reportFencing(node controller.Registration) {
	switch {
	case l.fencedInLog(node):
	case !l.links[node.Node].reached.Load():
		l.Logger.Info("going on without a node that has not started yet", "peer", node.Node)
	case l.View().Outnumbered: // as when it has stopped cleanly, but too few were left to record that
		l.Logger.Info("another node has left a cluster that has no majority", "peer", node.Node)
	default:
		l.Logger.Warn("fencing a node that does not answer", "peer", node.Node)
	}
}

// fencedInLog reports whether an entry that is yet to be applied fences the node, as its own farewell does.
func (l *loop) fencedInLog(node controller.Registration) bool {
	entries, _ := l.store.after(l.applied) // without them, the node is reported
	return slices.ContainsFunc(entries, func(e *pb.Entry) bool {
		entry, err := controller.Decode(e.GetData())
		return err == nil && entry.Fence != nil && *entry.Fence == node
	})
}
