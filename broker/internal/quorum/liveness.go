package quorum

import (
	"context"
	"crypto/rand"
	"slices"

	"go.etcd.io/raft/v3"

	"github.com/onceward/onceward/broker/internal/controller"
)

func (l *loop) peerRefused(node int32) {
	if !l.links[node].broken.Load() { // it has been reached since
		return
	}
	l.links[node].refused = true
	if l.leader == uint64(node) {
		_ = l.node.ForgetLeader()
		l.vacate(node)
	}
	l.fenceTheDead()
	l.publish(l.View().Image)
}

// outnumbered reports whether the peers that are known to be down leave no majority.
func (l *loop) outnumbered() bool { return l.lacksMajority((*link).down) }

func (q *Quorum) lacksMajority(without func(*link) bool) bool {
	left := len(q.Voters)
	for _, link := range q.links {
		if without(link) {
			left--
		}
	}
	return left <= len(q.Voters)/2
}

// vacate starts an election without the usual wait, when there is known to be
// no leader. Pre-votes keep that from unseating one that does exist.
func (l *loop) vacate(dead int32) {
	l.vacantTerm = l.node.BasicStatus().GetTerm() + 1
	if first := slices.IndexFunc(l.Voters, func(node int32) bool { return node != dead }); l.Voters[first] == l.Self {
		l.fillVacancy()
	}
}

func (l *loop) fillVacancy() {
	if status := l.node.BasicStatus(); status.Lead == raft.None && status.GetTerm()+1 == l.vacantTerm {
		_ = l.node.Campaign()
	}
}

func (l *loop) welcomeLeader() {
	l.met.Store(true)
	// Followers do not hear each other, so only what is known of the last leader is up to date.
	for node, link := range l.links {
		if uint64(node) != l.lastLeader {
			link.silentTicks, link.refused = 0, false
		}
	}
	l.lastLeader = l.leader
	for _, c := range l.calls {
		l.send(c)
	}
	l.fenceTheDead()
}

func (l *loop) fenceTheDead() {
	view := l.View()
	for node, link := range l.links {
		dead := l.leader == uint64(l.Self) && view.Live(node) && (link.down() || link.silentTicks > sessionTicks)
		pending := l.fencing[node]
		switch {
		case pending != nil && (!dead || l.calls[pending.ticket] == nil):
			delete(l.calls, pending.ticket)
			delete(l.fencing, node)
		case pending == nil && dead:
			entry := controller.Entry{Ticket: rand.Text()}
			entry.Fence = &controller.Registration{Node: node, Epoch: view.Brokers[node].Epoch}
			if data, err := entry.Encode(); err == nil {
				l.reportFencing(*entry.Fence)
				l.fencing[node] = &call{ctx: context.Background(), ticket: entry.Ticket, data: data, answer: make(chan error, 1)}
				l.begin(l.fencing[node])
			}
		}
	}
}
