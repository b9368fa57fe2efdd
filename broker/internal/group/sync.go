package group

import (
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Sync is a member's request for its assignment. The leader's carries everybody's.
type Sync struct {
	Identity
	Assignments []kmsg.SyncGroupRequestGroupAssignment
	// ProtocolType and Protocol must be the group's, unless nil.
	ProtocolType, Protocol *string
}

// Synced answers a Sync.
type Synced struct {
	Err                    error
	Assignment             []byte
	ProtocolType, Protocol string
}

// sync answers on reply, now or later. If it returns true, the caller must
// replicate the group and then call stored.
func (g *group) sync(s Sync, reply chan<- Synced, now time.Time) (store bool) {
	m, err := g.check(s.Identity, now)
	switch {
	case err != nil:
		reply <- Synced{Err: err}
		return false
	case s.ProtocolType != nil && *s.ProtocolType != g.protocolType, s.Protocol != nil && *s.Protocol != g.protocol:
		reply <- Synced{Err: kafka.InconsistentGroupProtocol}
		return false
	case g.phase == joining:
		reply <- Synced{Err: kafka.RebalanceInProgress}
		return false
	case g.phase == stable:
		reply <- Synced{nil, m.assignment, g.protocolType, g.protocol}
		return false
	}
	m.refuse(kafka.RebalanceInProgress)
	m.syncing = reply
	if g.phase != syncing || m.id != g.leader {
		return false
	}
	for _, a := range s.Assignments {
		if other := g.members[a.MemberID]; other != nil {
			other.assignment = a.MemberAssignment
		}
	}
	g.phase = storing
	return true
}

// stored hands out the assignment of a generation, or starts over if it could not be replicated.
func (g *group) stored(generation int32, err error, now time.Time) {
	if g.phase != storing || g.generation != generation {
		return
	}
	for _, m := range g.members {
		if m.syncing != nil {
			m.syncing <- Synced{err, m.assignment, g.protocolType, g.protocol}
			m.syncing, m.expires = nil, now.Add(m.sessionTimeout)
		}
	}
	if g.phase = stable; err != nil {
		g.rebalance(now)
	}
}
