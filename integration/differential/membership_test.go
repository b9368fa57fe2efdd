package differential_test

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// sessionMillis outlasts a stream, so that no member expires.
	sessionMillis = 20 * 60_000
	maxMembers    = 3
)

func (s *session) drawGroup() *group {
	return pick(s, s.groups[0], s.groups[0], s.groups[0], s.groups[1])
}

// drawGroupName is for requests that create no group.
func (s *session) drawGroupName(g *group) string { return mostly(s, g.name, "", s.prefix+"unknown") }

type identity struct {
	member
	generation int32
}

func (s *session) drawIdentity(g *group) identity {
	who := identity{generation: mostly(s, g.generation, g.generation-1, g.generation+1, -1)}
	switch {
	case len(g.former) > 0 && s.odd(10, "former member"):
		who.member = g.former[len(g.former)-1]
	case len(g.members) == 0 || s.odd(6, "stranger"):
		who.id = pick(s, "", "stranger")
	default:
		who.member = *pick(s, g.members...)
	}
	who.instance = mostly(s, who.instance, nil, new("first"), new("second"))
	return who
}

// drawProtocols keeps one order of preference, since Kafka breaks a tie by a hash.
func (s *session) drawProtocols() (protocols []kmsg.JoinGroupRequestProtocol) {
	for _, name := range mostly(s, pick(s, []string{"range", "sticky"}, []string{"range", "sticky"}, []string{"range"}, []string{"sticky"}), nil, []string{"other"}) {
		subscription := kmsg.ConsumerMemberMetadata{Topics: []string{pick(s, s.topics[:2]...).name}}
		protocols = append(protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: subscription.AppendTo(nil)})
	}
	return protocols
}

func (s *session) joinRequest(g *group, m member) *kmsg.JoinGroupRequest {
	req := &kmsg.JoinGroupRequest{
		Version: s.version(kmsg.JoinGroup), Group: g.name, SessionTimeoutMillis: sessionMillis, RebalanceTimeoutMillis: sessionMillis,
		MemberID: m.id, InstanceID: m.instance, ProtocolType: "consumer", Protocols: m.protocols,
	}
	if len(g.members) > 0 {
		req.ProtocolType = g.protocolType
	}
	return req
}

func (s *session) joinGroup() {
	g := s.drawGroup()
	who := member{instance: pick(s, nil, nil, nil, new("first"), new("second"))}
	if len(g.members) >= maxMembers || g.state == preparing && s.chance(70) || len(g.members) > 0 && s.chance(40) {
		who = s.drawIdentity(g).member
	}
	switch {
	case g.state == preparing && g.find(who.id) != nil:
		s.finishJoins(g)
		return
	case who.id == "" && len(g.members) >= maxMembers:
		who.id = "stranger"
	}
	if who.protocols == nil || s.chance(30) {
		who.protocols = s.drawProtocols()
	}
	req := s.joinRequest(g, who)
	req.Group, req.ProtocolType = mostly(s, g.name, g.name, ""), mostly(s, req.ProtocolType, "", "connect")
	req.SessionTimeoutMillis = mostly[int32](s, sessionMillis, sessionMillis, 0, 99, 30*60_000+1)
	answer := s.join(g, s.aim(ofGroup, req.Group), req)
	if answer == nil || answer.ErrorCode != kerr.MemberIDRequired.Code {
		return
	}
	// An invitation that stayed open would hold up every rebalance.
	node := s.coordinator(ofGroup, g.name)
	if s.odd(15, "invited") {
		s.ask(node, &kmsg.HeartbeatRequest{Group: g.name, MemberID: answer.MemberID, Generation: g.generation})
		s.leave(g, node, g.name, member{id: answer.MemberID})
		return
	}
	again := *req
	again.MemberID = answer.MemberID
	s.join(g, node, &again)
}

// join returns nil if the request is still waiting.
func (s *session) join(g *group, node int32, req *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	c := s.begin(node, req, req.MemberID)
	g.joins = append(g.joins, c)
	s.await("the join to show", func() bool { return c.answered() || s.changed(g) })
	if s.settle(g); !c.answered() || c.resp.(*kmsg.JoinGroupResponse).ErrorCode == 0 {
		if m := g.find(c.member); m != nil {
			m.protocols = req.Protocols
		}
		return nil
	}
	return c.resp.(*kmsg.JoinGroupResponse)
}

// finishJoins has all that are missing join at once. Nothing shows that just one of them has.
func (s *session) finishJoins(g *group) {
	s.notes = nil
	for _, m := range g.members {
		if !g.joining(m.id) {
			g.joins = append(g.joins, s.begin(s.coordinator(ofGroup, g.name), s.joinRequest(g, *m), m.id))
		}
	}
	s.settle(g)
}

func (s *session) syncRequest(g *group, who identity) *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{Version: s.version(kmsg.SyncGroup), Group: g.name, MemberID: who.id, InstanceID: who.instance, Generation: who.generation}
	req.ProtocolType, req.Protocol = new(g.protocolType), new(g.protocol)
	for i, m := range g.members {
		if s.chance(90) {
			share := kmsg.ConsumerMemberAssignment{UserData: fmt.Appendf(nil, "share %d", i)}
			req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.id, MemberAssignment: share.AppendTo(nil)})
		}
	}
	return req
}

func (s *session) syncGroup() {
	g := s.drawGroup()
	who := s.drawIdentity(g)
	req := s.syncRequest(g, who)
	req.Group, req.ProtocolType, req.Protocol = s.drawGroupName(g), mostly(s, req.ProtocolType, nil, new("connect")), mostly(s, req.Protocol, nil, new("odd"))
	c := s.begin(s.aim(ofGroup, req.Group), req, who.id)
	if m := g.find(who.id); g.state == completing && m != nil && m != g.leader {
		// A follower may wait for the leader, and gets the same answer whichever comes first.
		s.askAsIs(s.coordinator(ofGroup, g.name), s.syncRequest(g, identity{*g.leader, g.generation}))
	}
	s.collect(c)
	s.settle(g)
}

func (s *session) heartbeat() {
	g := s.drawGroup()
	who, name := s.drawIdentity(g), s.drawGroupName(g)
	s.ask(s.aim(ofGroup, name), &kmsg.HeartbeatRequest{Group: name, MemberID: who.id, InstanceID: who.instance, Generation: who.generation})
}

func (s *session) leaveGroup() {
	g := s.drawGroup()
	who, name := s.drawIdentity(g).member, s.drawGroupName(g)
	if len(g.members) == maxMembers && (who.id == g.leader.id || who.id == "") {
		who = member{id: "stranger"} // Kafka picks the next leader by a hash of random ids.
	} else if who.instance != nil && len(g.members) < maxMembers && s.odd(30, "by instance") {
		who.id = pick(s, "", "", "stranger")
	}
	s.leave(g, s.aim(ofGroup, name), name, who)
}

func (s *session) leave(g *group, node int32, name string, who member) {
	req := &kmsg.LeaveGroupRequest{Group: name, MemberID: who.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: who.id, InstanceID: who.instance}}}
	if s.chance(15) {
		req.Members = append(req.Members, kmsg.LeaveGroupRequestMember{MemberID: "stranger"})
	}
	s.ask(node, req)
	s.settle(g)
}
