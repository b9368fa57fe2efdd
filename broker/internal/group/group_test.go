package group

import (
	"errors"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	session   = 10 * time.Second
	rebalance = time.Minute
)

type scene struct {
	*testing.T
	*group
	now time.Time
}

func (s *scene) request(id string, protocols ...string) Join {
	j := Join{SessionTimeout: session, RebalanceTimeout: rebalance, ProtocolType: "consumer"}
	if s.members[id] != nil {
		j.MemberID = id
	}
	for _, name := range append(protocols, "range") {
		j.Protocols = append(j.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: []byte(id + name)})
	}
	return j
}

func (s *scene) send(id string, j Join) chan Joined {
	reply := make(chan Joined, 1)
	s.join(j, id, reply, s.now)
	return reply
}

func (s *scene) enters(id string, protocols ...string) chan Joined {
	return s.send(id, s.request(id, protocols...))
}

func (s *scene) syncs(id string) chan Synced {
	reply := make(chan Synced, 1)
	req := Sync{Identity: Identity{id, nil, s.generation}}
	for member := range s.members {
		req.Assignments = append(req.Assignments, kmsg.SyncGroupRequestGroupAssignment{MemberID: member, MemberAssignment: []byte("for " + member)})
	}
	s.sync(req, reply, s.now)
	return reply
}

func (s *scene) wait(d time.Duration) {
	s.now = s.now.Add(d)
	s.expire(s.now)
}

func (s *scene) expect(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("got %v, want %v", err, want)
	}
}

func answered[T any](s *scene, reply chan T) T {
	s.Helper()
	if len(reply) == 0 {
		s.Fatal("the request is still waiting")
	}
	return <-reply
}

// pair returns a stable group of a and b, at generation 2.
func pair(t *testing.T) *scene {
	s := &scene{t, newGroup(), time.Unix(0, 0)}
	s.enters("a")
	s.enters("b")
	s.enters("a")
	s.syncs("a")
	s.stored(2, nil, s.now)
	return s
}

func TestAssignmentIsHandedOutOnlyOnceStored(t *testing.T) {
	s := pair(t)
	c, b := s.enters("c", "sticky"), s.enters("b", "sticky")
	if len(b)+len(c) > 0 {
		t.Fatal("answered before all had joined")
	}
	leader, follower := answered(s, s.enters("a", "other", "sticky")), answered(s, b)
	if leader.Generation != 3 || leader.Protocol != "sticky" || follower.Leader != "a" || follower.Members != nil ||
		len(leader.Members) != 3 || string(leader.Members[2].ProtocolMetadata) != "csticky" {
		t.Fatalf("leader got %+v, follower %+v", leader, follower)
	}
	early, own := s.syncs("b"), s.syncs("a")
	if len(early)+len(own) > 0 {
		t.Fatal("answered before the assignment was stored")
	}
	s.stored(3, nil, s.now)
	for id, reply := range map[string]chan Synced{"a": own, "b": early, "c": s.syncs("c")} {
		if got := answered(s, reply); got.Err != nil || string(got.Assignment) != "for "+id {
			t.Errorf("%s got %+v", id, got)
		}
	}
}

func TestCommitsNeedTheCurrentGeneration(t *testing.T) {
	s := pair(t)
	s.expect(s.mayCommit(Identity{"a", nil, 2}, false, s.now), nil)
	s.expect(s.mayCommit(Identity{"a", nil, 1}, false, s.now), kafka.IllegalGeneration)
	s.expect(s.mayCommit(Identity{"x", nil, 2}, false, s.now), kafka.UnknownMemberId)
	s.expect(s.mayCommit(Identity{"", nil, -1}, false, s.now), kafka.UnknownMemberId)

	s.enters("a")
	s.expect(s.heartbeat(Identity{"b", nil, 2}, s.now), kafka.RebalanceInProgress)
	s.expect(s.mayCommit(Identity{"b", nil, 2}, false, s.now), nil)
	s.enters("b")
	s.expect(s.mayCommit(Identity{"b", nil, 2}, false, s.now), kafka.IllegalGeneration)
	s.expect(s.mayCommit(Identity{"b", nil, 3}, false, s.now), kafka.RebalanceInProgress)

	s.expect(errors.Join(s.leave(Identity{MemberID: "a"}, s.now), s.leave(Identity{MemberID: "b"}, s.now)), nil)
	s.expect(s.mayCommit(Identity{"", nil, -1}, false, s.now), nil)
	s.expect(s.mayCommit(Identity{"b", nil, 3}, false, s.now), kafka.UnknownMemberId)
}

func TestSilentMemberIsRemovedButAWaitingOneIsNot(t *testing.T) {
	s := pair(t)
	a := s.enters("a")
	s.wait(session + 1)
	if got := answered(s, a); got.Err != nil || len(got.Members) != 1 {
		t.Fatalf("%+v", got)
	}
	s.expect(s.heartbeat(Identity{"b", nil, 2}, s.now), kafka.UnknownMemberId)
}

func TestMemberThatOnlyHeartbeatsCannotHoldUpARebalance(t *testing.T) {
	s := pair(t)
	b := s.enters("b", "changed")
	for range rebalance/session + 1 {
		s.expect(s.heartbeat(Identity{"a", nil, 2}, s.now), kafka.RebalanceInProgress)
		s.wait(session)
	}
	if got := answered(s, b); got.Leader != "b" {
		t.Fatalf("%+v", got)
	}
}

func TestFailureToStoreStartsOver(t *testing.T) {
	s := pair(t)
	s.enters("a")
	s.enters("b")
	a := s.syncs("a")
	s.stored(2, nil, s.now) // of an earlier generation
	s.stored(3, kafka.GroupCoordinatorNotAvailable, s.now)
	s.expect(answered(s, a).Err, kafka.GroupCoordinatorNotAvailable)
	s.expect(answered(s, s.syncs("b")).Err, kafka.RebalanceInProgress)
}

func TestRepeatedJoinOfAFollowerCausesNoRebalance(t *testing.T) {
	s := pair(t)
	if got := answered(s, s.enters("b")); got.Generation != 2 {
		t.Fatalf("%+v", got)
	}
	s.expect(s.heartbeat(Identity{"a", nil, 2}, s.now), nil)
}

func TestBadJoinsLeaveTheGroupAlone(t *testing.T) {
	s := pair(t)
	for want, change := range map[error]func(*Join){
		kafka.UnknownMemberId:           func(j *Join) { j.MemberID = "made-up" },
		kafka.InconsistentGroupProtocol: func(j *Join) { j.Protocols[0].Name = "unheard-of" },
		kafka.MemberIDRequired:          func(j *Join) { j.Invite = true },
	} {
		j := s.request("c")
		change(&j)
		s.expect(answered(s, s.send("c", j)).Err, want)
		s.expect(s.heartbeat(Identity{"a", nil, 2}, s.now), nil)
	}
}

func TestStoredGroupCarriesOnUnderANewCoordinator(t *testing.T) {
	s := pair(t)
	var err error
	s.now = s.now.Add(time.Hour)
	s.group, err = restoreGroup(groupRecord("g", s.group, s.now).Value, s.now)
	s.expect(err, nil)
	s.wait(session)
	s.expect(s.mayCommit(Identity{"a", nil, 2}, false, s.now), nil)
	if got := answered(s, s.syncs("b")); string(got.Assignment) != "for b" {
		t.Errorf("%+v", got)
	}
}

func (s *scene) entersStatic(id, instance string, canSkip bool) chan Joined {
	j := s.request(id)
	j.InstanceID, j.Invite, j.CanSkipAssignment = &instance, true, canSkip
	return s.send(id, j)
}

// staticPair is pair with the instance ids A and B.
func staticPair(t *testing.T) *scene {
	s := &scene{t, newGroup(), time.Unix(0, 0)}
	s.entersStatic("a", "A", true)
	s.entersStatic("b", "B", true)
	s.entersStatic("a", "A", true)
	s.syncs("a")
	s.stored(2, nil, s.now)
	return s
}

func TestStaticMemberTakesItsOldPlaceAndFencesItsOldSelf(t *testing.T) {
	s := staticPair(t)
	if got := answered(s, s.entersStatic("b2", "B", true)); got.Err != nil || got.Generation != 2 || got.SkipAssignment {
		t.Fatalf("%+v", got)
	}
	if got := answered(s, s.syncs("b2")); string(got.Assignment) != "for b" {
		t.Errorf("%+v", got)
	}
	old := Identity{"b", new("B"), 2}
	s.expect(s.heartbeat(old, s.now), kafka.FencedInstanceID)
	s.expect(s.mayCommit(old, true, s.now), kafka.FencedInstanceID)
	s.expect(s.leave(old, s.now), kafka.FencedInstanceID)
	s.expect(s.heartbeat(Identity{"a", new("A"), 2}, s.now), nil)

	s.expect(s.leave(Identity{InstanceID: new("B")}, s.now), nil)
	s.expect(s.heartbeat(Identity{"a", new("A"), 2}, s.now), kafka.RebalanceInProgress)
}

func TestStaticLeaderThatComesBackDoesNotAssign(t *testing.T) {
	s := staticPair(t)
	if got := answered(s, s.entersStatic("a2", "A", true)); !got.SkipAssignment || got.Leader != "a2" || len(got.Members) != 2 {
		t.Errorf("%+v", got)
	}
	if got := answered(s, s.entersStatic("a3", "A", false)); got.Leader == "a3" || got.Members != nil {
		t.Errorf("an older client got %+v", got)
	}
}

func TestLateStaticMemberKeepsItsShare(t *testing.T) {
	s := staticPair(t)
	s.members["a"].expires = s.now.Add(time.Hour)
	c, _ := s.enters("c"), s.entersStatic("b", "B", true)
	s.wait(rebalance + 1)
	if got := answered(s, c); got.Leader != "b" || len(s.members) != 3 {
		t.Errorf("%+v among %d members", got, len(s.members))
	}
}

func TestGroupHoldsABoundedNumberOfBytes(t *testing.T) {
	s := pair(t)
	big := func(id string) Join {
		j := s.request(id)
		j.Protocols[0].Metadata = make([]byte, maxGroupBytes/2)
		return j
	}
	s.send("a", big("a"))
	s.expect(answered(s, s.send("c", big("c"))).Err, kafka.GroupMaxSizeReached)
	if waiting := s.send("a", big("a")); len(waiting) > 0 {
		t.Fatalf("a member was counted twice: %+v", <-waiting)
	}
}

func TestFirstMembersWaitForMoreIfTheRulesSaySo(t *testing.T) {
	const delay = 3 * time.Second
	s := &scene{t, newGroup(), time.Unix(0, 0)}
	enters := func(id string) chan Joined {
		j := s.request(id)
		j.rules.InitialDelay = delay
		return s.send(id, j)
	}
	a := enters("a")
	s.wait(delay - 1)
	enters("b")
	if s.wait(delay - 1); len(a) > 0 {
		t.Fatal("the newcomer did not prolong the wait")
	}
	s.wait(1)
	if got := answered(s, a); got.Generation != 1 || len(got.Members) != 2 {
		t.Fatalf("%+v", got)
	}
	enters("c")
	enters("b")
	if got := answered(s, enters("a")); got.Generation != 2 {
		t.Fatalf("%+v", got)
	}
}

func TestSessionTimeoutMustBeWithinTheRules(t *testing.T) {
	c := Coordinator{Rules: Rules{MinSessionTimeout: session}}
	for _, timeout := range []time.Duration{session - 1, MaxSessionTimeout + 1} {
		if err := (<-c.Join("g", Join{SessionTimeout: timeout})).Err; !errors.Is(err, kafka.InvalidSessionTimeout) {
			t.Errorf("%v got %v", timeout, err)
		}
	}
}
