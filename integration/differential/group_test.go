package differential_test

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const preparing, completing = "PreparingRebalance", "CompletingRebalance"

// group is what a session has learnt of one. A join that is not answered at
// once shows in the group's description, and is collected when that says it is due.
type group struct {
	name                   string
	state                  string
	generation             int32
	protocolType, protocol string
	leader                 *member
	members                []*member // oldest first
	former                 []member
	joins                  []*call
}

type member struct {
	id        string
	instance  *string
	protocols []kmsg.JoinGroupRequestProtocol
}

func (g *group) find(id string) *member {
	if i := slices.IndexFunc(g.members, func(m *member) bool { return m.id == id }); i >= 0 {
		return g.members[i]
	}
	return nil
}

func (g *group) joining(id string) bool {
	return slices.ContainsFunc(g.joins, func(c *call) bool { return c.member == id })
}

// call is a request that may wait for others, on a connection of its own.
type call struct {
	socket conn
	req    kmsg.Request
	notes  []string
	// member is empty until a newcomer's id shows.
	member string
	done   chan struct{}
	resp   kmsg.Response
	err    error
}

func (s *session) begin(node int32, req kmsg.Request, member string) *call {
	c := &call{socket: s.dial(node), req: req, notes: s.notes, member: member, done: make(chan struct{})}
	s.notes = nil
	go func() {
		defer close(c.done)
		c.resp, c.err = c.socket.exchange(req)
		_ = c.socket.Close()
	}()
	return c
}

func (c *call) answered() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (s *session) collect(c *call) kmsg.Response {
	_ = c.socket.SetDeadline(time.Now().Add(patience)) // which fails if the call is over
	<-c.done
	s.notes = c.notes
	s.record(c.req, c.resp, c.err)
	return c.resp
}

// flush returns once what the group's coordinator has written shows in its answers.
// Kafka queues a request for stable offsets behind the writes.
func (s *session) flush(g *group) {
	s.await("the group's coordinator", func() bool {
		req := &kmsg.OffsetFetchRequest{RequireStable: true, Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.name, MemberEpoch: -1}}}
		return s.peek(s.coordinator(ofGroup, g.name), req).(*kmsg.OffsetFetchResponse).Groups[0].ErrorCode == 0
	})
}

func (s *session) describe(g *group) kmsg.DescribeGroupsResponseGroup {
	s.flush(g)
	return s.peek(s.coordinator(ofGroup, g.name), &kmsg.DescribeGroupsRequest{Groups: []string{g.name}}).(*kmsg.DescribeGroupsResponse).Groups[0]
}

// changed tells whether the group has a new state or member.
func (s *session) changed(g *group) bool {
	now := s.describe(g)
	return now.State != g.state || slices.ContainsFunc(now.Members, func(m kmsg.DescribeGroupsResponseGroupMember) bool { return g.find(m.MemberID) == nil })
}

// settle waits until the group needs another request to move on, and collects the joins that have ended.
func (s *session) settle(g *group) {
	s.await("the group to settle", func() bool {
		s.learn(g, s.describe(g))
		return g.state != preparing || slices.ContainsFunc(g.members, func(m *member) bool { return !g.joining(m.id) })
	})
	g.joins = slices.DeleteFunc(g.joins, func(c *call) bool {
		if g.state == preparing && g.find(c.member) != nil {
			return false
		}
		if joined := s.collect(c).(*kmsg.JoinGroupResponse); s.succeeded() {
			if g.generation, g.protocol = joined.Generation, *joined.Protocol; g.find(joined.LeaderID) != nil {
				g.leader = g.find(joined.LeaderID)
			}
		}
		return true
	})
	s.ask(s.coordinator(ofGroup, g.name), &kmsg.DescribeGroupsRequest{Groups: []string{g.name}})
}

func (s *session) learn(g *group, now kmsg.DescribeGroupsResponseGroup) {
	g.state, g.protocolType = now.State, now.ProtocolType
	for _, shown := range now.Members {
		if g.find(shown.MemberID) != nil {
			continue
		}
		s.text.alias("member", shown.MemberID)
		newcomer := &member{id: shown.MemberID, instance: shown.InstanceID}
		if len(g.joins) > 0 {
			last := g.joins[len(g.joins)-1]
			last.member, newcomer.protocols = shown.MemberID, last.req.(*kmsg.JoinGroupRequest).Protocols
		}
		if m := g.leader; m != nil && m.instance != nil && shown.InstanceID != nil && *m.instance == *shown.InstanceID {
			g.leader = newcomer
		}
		g.members = append(g.members, newcomer)
	}
	g.members = slices.DeleteFunc(g.members, func(m *member) bool {
		gone := !slices.ContainsFunc(now.Members, func(shown kmsg.DescribeGroupsResponseGroupMember) bool { return shown.MemberID == m.id })
		if gone {
			g.former = append(g.former, *m)
		}
		return gone
	})
	if !slices.Contains(g.members, g.leader) && len(g.members) > 0 {
		g.leader = g.members[0]
	}
}

func (s *session) setUpGroups() {
	s.groups = []*group{{name: s.prefix + "busy"}, {name: s.prefix + "quiet"}}
	for _, g := range s.groups {
		s.settle(g)
	}
}

func (s *session) removeGroups() {
	for _, g := range s.groups {
		node, leave := s.coordinator(ofGroup, g.name), &kmsg.LeaveGroupRequest{Group: g.name}
		for _, m := range s.describe(g).Members {
			leave.Members = append(leave.Members, kmsg.LeaveGroupRequestMember{MemberID: m.MemberID})
		}
		s.peek(node, leave)
		s.peek(node, &kmsg.DeleteGroupsRequest{Groups: []string{g.name}})
	}
}
