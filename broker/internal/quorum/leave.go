package quorum

import (
	"context"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
)

// Resign passes the office of controller to a peer, if this node has it. It
// returns once that has it, or when an election would have ended.
func (q *Quorum) Resign(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, electionTicks*q.tick)
	defer cancel()
	if q.View().Controller != q.Self {
		return
	}
	for {
		view := q.View()
		if view.Outnumbered || view.Controller != q.Self && view.Live(view.Controller) {
			return
		}
		q.do(ctx, (*loop).resign)
		select {
		case <-view.Outdated():
		case <-time.After(q.tick):
		case <-ctx.Done():
			return
		}
	}
}

// resign picks the peer that has the most entries, and then the one heard from last.
func (l *loop) resign() {
	if status := l.node.BasicStatus(); status.RaftState != raft.StateLeader || status.LeadTransferee != raft.None {
		return
	}
	var heir *link
	var heirID, match uint64
	l.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		link := l.links[int32(id)]
		if link == nil || link.down() || !l.View().Live(int32(id)) {
			return
		}
		if heir == nil || p.Match > match || p.Match == match && link.silentTicks < heir.silentTicks {
			heir, heirID, match = link, id, p.Match
		}
	})
	if heir != nil {
		l.node.TransferLeader(heirID)
	}
}

// Retire makes every later view Adrift, so that the node sends its clients away. It still votes.
func (q *Quorum) Retire(ctx context.Context) {
	q.do(ctx, func(l *loop) {
		l.retired = true
		l.publish(l.View().Image)
	})
}
