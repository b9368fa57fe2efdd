package group

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	defaultMinSession = 100 * time.Millisecond
	// MaxSessionTimeout is the longest that a member may ask for.
	MaxSessionTimeout = 30 * time.Minute
	maxMembers        = 1024
	maxProtocols      = 16
	// maxGroupBytes is the most that a group's members may have sent with their joins.
	maxGroupBytes = 16 << 20
)

// Rules are the broker's settings for groups.
type Rules struct {
	// MinSessionTimeout is group.min.session.timeout.ms, and 100 ms if 0.
	MinSessionTimeout time.Duration
	// InitialDelay is group.initial.rebalance.delay.ms: how long after each
	// newcomer a group that had no members waits for another.
	InitialDelay time.Duration
}

// Join is a request to enter a group, or to take part in its rebalance.
type Join struct {
	// MemberID is empty for a newcomer.
	MemberID   string
	InstanceID *string
	// CanSkipAssignment means that the client understands Joined.SkipAssignment.
	CanSkipAssignment bool
	// Invite makes a newcomer come again with its id, so that a client that
	// gives up and retries leaves no ghost behind (KIP-394).
	Invite               bool
	ClientID, ClientHost string
	SessionTimeout       time.Duration
	RebalanceTimeout     time.Duration
	ProtocolType         string
	Protocols            []kmsg.JoinGroupRequestProtocol

	rules Rules
}

// Joined answers a Join. Only the leader gets Members.
type Joined struct {
	Err        error
	MemberID   string
	Generation int32
	Protocol   string
	Leader     string
	Members    []kmsg.JoinGroupResponseMember
	// SkipAssignment tells a static leader that has come back that the assignment stands.
	SkipAssignment bool
}

// join answers on reply, now or when the rebalance ends. A newcomer gets freshID.
// If it returns true, the answer holds only once the group has been replicated.
func (g *group) join(j Join, freshID string, reply chan<- Joined, now time.Time) (store bool) {
	if err := g.admits(j); err != nil {
		reply <- Joined{Err: err, MemberID: j.MemberID}
		return false
	}
	var oldID string
	if j.MemberID == "" {
		if m := g.byInstance(j.InstanceID); m != nil {
			oldID = g.replace(m, freshID)
		}
		if j.MemberID = freshID; j.Invite && j.InstanceID == nil {
			g.invited[freshID] = now.Add(j.SessionTimeout)
			reply <- Joined{Err: kafka.MemberIDRequired, MemberID: freshID}
			return false
		}
	}
	m := g.members[j.MemberID]
	unchanged := m != nil && slices.EqualFunc(m.protocols, j.Protocols, func(a, b kmsg.JoinGroupRequestProtocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
	if m == nil {
		if g.vacant() || now.Before(g.gathering) {
			g.gathering = now.Add(j.rules.InitialDelay)
		}
		m = &member{id: j.MemberID, instance: j.InstanceID, clientID: j.ClientID, clientHost: j.ClientHost}
		delete(g.invited, m.id)
		g.add(m)
	}
	m.sessionTimeout, m.rebalanceTimeout, m.protocols = j.SessionTimeout, j.RebalanceTimeout, j.Protocols
	m.expires, g.protocolType = now.Add(m.sessionTimeout), j.ProtocolType

	if oldID != "" && g.phase == stable && g.allSpeak(g.protocol) {
		reply <- g.rejoined(m, oldID, j.CanSkipAssignment)
		return true
	}
	// Such a member has only missed its answer. The leader of a stable group, though, joins to ask for a rebalance.
	if unchanged && oldID == "" && (g.phase >= syncing || g.phase == stable && m.id != g.leader) {
		reply <- g.joined(m)
		return false
	}
	m.refuse(kafka.RebalanceInProgress)
	m.joining = reply
	g.rebalance(now)
	g.closeJoins(now)
	return false
}

// replace gives a static member's place to its new process, and fences the old.
func (g *group) replace(m *member, id string) (oldID string) {
	m.refuse(kafka.FencedInstanceID)
	delete(g.members, m.id)
	if oldID, m.id, g.members[id] = m.id, id, m; g.leader == oldID {
		g.leader = id
	}
	return oldID
}

// rejoined answers a static member that takes its old place without a rebalance.
// A leader that cannot be told to skip the assignment is not told that it leads.
func (g *group) rejoined(m *member, oldID string, canSkip bool) Joined {
	answer := g.joined(m)
	if answer.SkipAssignment = m.id == g.leader && canSkip; m.id == g.leader && !canSkip {
		answer.Leader, answer.Members = oldID, nil
	}
	return answer
}

func (j Join) sessionAllowed() bool {
	return j.SessionTimeout >= cmp.Or(j.rules.MinSessionTimeout, defaultMinSession) && j.SessionTimeout <= MaxSessionTimeout
}

func (g *group) admits(j Join) error {
	_, invited := g.invited[j.MemberID]
	_, unknown := g.find(Identity{MemberID: j.MemberID, InstanceID: j.InstanceID})
	self := j.MemberID
	if m := g.byInstance(j.InstanceID); m != nil {
		self = m.id
	}
	shared := func(p kmsg.JoinGroupRequestProtocol) bool { return g.allSpeak(p.Name) }
	switch {
	case self == "" && len(g.members)+len(g.invited) >= maxMembers, g.bytesWith(j, self) > maxGroupBytes:
		return kafka.GroupMaxSizeReached
	case j.ProtocolType == "", len(g.members) > 0 && j.ProtocolType != g.protocolType,
		len(j.Protocols) > maxProtocols, !slices.ContainsFunc(j.Protocols, shared):
		return kafka.InconsistentGroupProtocol
	case j.MemberID != "" && (!invited || j.InstanceID != nil) && unknown != nil:
		return unknown
	}
	return nil
}

// bytesWith is the size of the members' protocols, were j to replace those of self.
func (g *group) bytesWith(j Join, self string) int {
	size := func(protocols []kmsg.JoinGroupRequestProtocol) (n int) {
		for _, p := range protocols {
			n += len(p.Name) + len(p.Metadata)
		}
		return n
	}
	total := size(j.Protocols)
	for _, m := range g.members {
		if m.id != self {
			total += size(m.protocols)
		}
	}
	return total
}

func (m *member) subscription(protocol string) (metadata []byte, ok bool) {
	for _, p := range m.protocols {
		if p.Name == protocol {
			return p.Metadata, true
		}
	}
	return nil, false
}

func (g *group) allSpeak(protocol string) bool {
	for _, m := range g.members {
		if _, ok := m.subscription(protocol); !ok {
			return false
		}
	}
	return true
}

// closeJoins begins a generation once everybody has joined, or at the deadline.
// Static members that are late keep their share.
func (g *group) closeJoins(now time.Time) {
	if g.phase != joining || (len(g.invited) > 0 || now.Before(g.gathering)) && !now.After(g.deadline) {
		return
	}
	for _, m := range g.members {
		if m.joining == nil && (m.instance == nil || !now.After(g.deadline)) {
			return
		}
	}
	members := g.ordered()
	first := slices.IndexFunc(members, func(m *member) bool { return m.joining != nil })
	if first < 0 && len(members) > 0 {
		return
	}
	g.generation, g.gathering = g.generation+1, time.Time{}
	if len(members) == 0 {
		g.phase, g.topics, g.opaque = stable, nil, false
		return
	}
	g.leader, g.protocol = members[first].id, g.vote(members)
	g.noteSubscriptions()
	g.enter(syncing, now)
	for _, m := range members {
		if m.assignment = nil; m.joining != nil {
			m.joining <- g.joined(m)
			m.joining, m.expires = nil, now.Add(m.sessionTimeout)
		}
	}
}

// vote picks the protocol that most members like best among those that all speak.
func (g *group) vote(members []*member) (winner string) {
	votes := map[string]int{}
	for _, p := range members[0].protocols {
		if g.allSpeak(p.Name) {
			votes[p.Name] = 0
		}
	}
	most := 0
	for _, m := range members {
		i := slices.IndexFunc(m.protocols, func(p kmsg.JoinGroupRequestProtocol) bool { _, ok := votes[p.Name]; return ok })
		name := m.protocols[i].Name
		if votes[name]++; votes[name] > most {
			winner, most = name, votes[name]
		}
	}
	return winner
}

func (g *group) joined(m *member) Joined {
	answer := Joined{MemberID: m.id, Generation: g.generation, Protocol: g.protocol, Leader: g.leader}
	if m.id == g.leader {
		for _, other := range g.ordered() {
			metadata, _ := other.subscription(g.protocol)
			answer.Members = append(answer.Members, kmsg.JoinGroupResponseMember{MemberID: other.id, InstanceID: other.instance, ProtocolMetadata: metadata})
		}
	}
	return answer
}
