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
	// topics are those that this generation subscribes to. opaque means that a subscription could not be read.
	topics map[string]bool
	opaque bool
	// invited holds the member ids that were handed out and not used yet, with when they lapse.
	invited map[string]time.Time
	// deadline ends the wait for joins, or for syncs.
	deadline time.Time
	// gathering is until when the first members wait for more.
	gathering time.Time
	arrivals  int
}

type member struct {
	id, clientID, clientHost string
	// instance is set for a static member, which keeps its place across a restart (KIP-345).
	instance         *string
	arrival          int
	sessionTimeout   time.Duration
	rebalanceTimeout time.Duration
	protocols        []kmsg.JoinGroupRequestProtocol
	assignment       []byte

	expires time.Time
	joining chan<- Joined
	syncing chan<- Synced
}

func newGroup() *group {
	return &group{members: map[string]*member{}, invited: map[string]time.Time{}}
}

// vacant reports whether the group has no members, though some may be invited.
func (g *group) vacant() bool { return len(g.members) == 0 }

func (g *group) empty() bool { return g.vacant() && len(g.invited) == 0 }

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

// Identity is who a request says that it comes from.
type Identity struct {
	MemberID string
	// InstanceID is nil unless the member is static.
	InstanceID *string
	Generation int32
}

func (g *group) byInstance(instance *string) *member {
	if instance == nil {
		return nil
	}
	for _, m := range g.members {
		if m.instance != nil && *m.instance == *instance {
			return m
		}
	}
	return nil
}

func (g *group) find(who Identity) (*member, error) {
	m := g.members[who.MemberID]
	if who.InstanceID != nil && (m == nil || m.instance == nil || *m.instance != *who.InstanceID) {
		if m = nil; g.byInstance(who.InstanceID) != nil {
			return nil, kafka.FencedInstanceID
		}
	}
	if m == nil {
		return nil, kafka.UnknownMemberId
	}
	return m, nil
}

// check finds a member of the present generation, and counts that as a sign of life.
func (g *group) check(who Identity, now time.Time) (*member, error) {
	m, err := g.find(who)
	switch {
	case err != nil:
		return nil, err
	case who.Generation != g.generation:
		return nil, kafka.IllegalGeneration
	}
	m.expires = now.Add(m.sessionTimeout)
	return m, nil
}

func (g *group) heartbeat(who Identity, now time.Time) error {
	_, err := g.check(who, now)
	if err == nil && g.phase == joining {
		return kafka.RebalanceInProgress
	}
	return err
}

// mayCommit lets members commit while joins are collected, since that is when
// they give up their partitions. Outsiders may commit while there are no members,
// and in a transaction, whose old versions name no member.
func (g *group) mayCommit(who Identity, transactional bool, now time.Time) error {
	if who.Generation < 0 && (g.vacant() || transactional && who.MemberID == "" && who.InstanceID == nil) {
		return nil
	}
	_, err := g.check(who, now)
	if err == nil && g.phase >= syncing && !transactional {
		return kafka.RebalanceInProgress
	}
	return err
}

// leave also takes a static member by its instance id alone, as an operator would name it.
func (g *group) leave(who Identity, now time.Time) error {
	if m := g.byInstance(who.InstanceID); m != nil && who.MemberID == "" {
		who.MemberID = m.id
	}
	if _, invited := g.invited[who.MemberID]; invited {
		if delete(g.invited, who.MemberID); !g.vacant() {
			g.rebalance(now)
		}
	} else if m, err := g.find(who); err == nil {
		g.remove(m, now)
	} else {
		return err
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
		slow := overdue && (m.instance == nil || g.phase == syncing)
		if m.joining == nil && m.syncing == nil && (slow || now.After(m.expires)) {
			gone = append(gone, m)
		}
	}
	for _, m := range gone {
		g.remove(m, now)
	}
	g.closeJoins(now)
}

// changing reports whether the group waits for members to join or to sync.
func (g *group) changing() bool { return g.phase != stable && !g.vacant() || len(g.invited) > 0 }

// calmUntil reports whether expire has nothing to do before then.
func (g *group) calmUntil(then time.Time) bool {
	for _, m := range g.members {
		if m.expires.Before(then) {
			return false
		}
	}
	return !g.changing()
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
