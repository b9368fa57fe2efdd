package group

import (
	"cmp"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type phase int

const (
	stable phase = iota
	// joining collects JoinGroup requests.
	joining
	// syncing awaits the leader's assignment.
	syncing
	// storing awaits the replication of that assignment.
	storing
)

// group is the membership of one group. It does no I/O: it answers requests
// that have to wait through channels with room for their one answer.
type group struct {
	phase        phase
	generation   int32
	protocolType string
	protocol     string
	leader       string
	members      map[string]*member
	// invited holds the member ids that were handed out and not used yet, with when they lapse.
	invited map[string]time.Time
	// deadline ends the wait for joins, or for syncs.
	deadline time.Time
	arrivals int
}

type member struct {
	id, clientID, clientHost string
	arrival                  int
	sessionTimeout           time.Duration
	rebalanceTimeout         time.Duration
	protocols                []kmsg.JoinGroupRequestProtocol
	assignment               []byte

	expires time.Time
	joining chan<- Joined
	syncing chan<- Synced
}

func newGroup() *group {
	return &group{members: map[string]*member{}, invited: map[string]time.Time{}}
}

func (g *group) empty() bool { return len(g.members) == 0 && len(g.invited) == 0 }

// ordered returns the members, longest-serving first.
func (g *group) ordered() []*member {
	members := make([]*member, 0, len(g.members))
	for _, m := range g.members {
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b *member) int { return cmp.Compare(a.arrival, b.arrival) })
	return members
}

func (g *group) add(m *member) {
	g.arrivals++
	m.arrival, g.members[m.id] = g.arrivals, m
}

// check finds a member of the given generation, and counts that as a sign of life.
func (g *group) check(id string, generation int32, now time.Time) (*member, error) {
	m := g.members[id]
	switch {
	case m == nil:
		return nil, kafka.UnknownMemberId
	case generation != g.generation:
		return nil, kafka.IllegalGeneration
	}
	m.expires = now.Add(m.sessionTimeout)
	return m, nil
}

func (g *group) heartbeat(id string, generation int32, now time.Time) error {
	_, err := g.check(id, generation, now)
	if err == nil && g.phase == joining {
		return kafka.RebalanceInProgress
	}
	return err
}

// mayCommit lets members commit while joins are collected, since that is when
// they give up their partitions. Outsiders may commit while there are no members.
func (g *group) mayCommit(id string, generation int32, now time.Time) error {
	if generation < 0 && len(g.members) == 0 {
		return nil
	}
	_, err := g.check(id, generation, now)
	if err == nil && g.phase >= syncing {
		return kafka.RebalanceInProgress
	}
	return err
}

func (g *group) leave(id string, now time.Time) error {
	if _, invited := g.invited[id]; invited {
		delete(g.invited, id)
	} else if m := g.members[id]; m != nil {
		g.remove(m, now)
	} else {
		return kafka.UnknownMemberId
	}
	g.closeJoins(now)
	return nil
}

func (g *group) remove(m *member, now time.Time) {
	m.refuse(kafka.UnknownMemberId)
	delete(g.members, m.id)
	g.rebalance(now)
}

// expire removes those that have been silent or slow for too long.
func (g *group) expire(now time.Time) {
	for id, lapses := range g.invited {
		if now.After(lapses) {
			delete(g.invited, id)
		}
	}
	overdue := (g.phase == joining || g.phase == syncing) && now.After(g.deadline)
	var gone []*member
	for _, m := range g.members {
		if m.joining == nil && m.syncing == nil && (overdue || now.After(m.expires)) {
			gone = append(gone, m)
		}
	}
	for _, m := range gone {
		g.remove(m, now)
	}
	g.closeJoins(now)
}

// rebalance starts to collect joins, unless that is under way.
func (g *group) rebalance(now time.Time) {
	if g.phase == joining {
		return
	}
	for _, m := range g.members {
		if m.syncing != nil {
			m.refuse(kafka.RebalanceInProgress)
			m.expires = now.Add(m.sessionTimeout)
		}
	}
	g.enter(joining, now)
}

func (g *group) enter(next phase, now time.Time) {
	var longest time.Duration
	for _, m := range g.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	g.phase, g.deadline = next, now.Add(longest)
}

// refuse ends any request of the member that is waiting.
func (m *member) refuse(err error) {
	if m.joining != nil {
		m.joining <- Joined{Err: err, MemberID: m.id}
	}
	if m.syncing != nil {
		m.syncing <- Synced{Err: err}
	}
	m.joining, m.syncing = nil, nil
}
