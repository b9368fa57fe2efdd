package controller

import "testing"

func TestFencedNodeIsNotElected(t *testing.T) {
	s := newScript(t, true)
	s.fence(3, 2, 1)
	s.report(1, 9, 9, 0, 0)
	s.expect(NoLeader)
	s.apply(Command{Unfence: new(s.as(1))})
	s.report(1, 9, 9, 0, 0)
	s.expect(1, 1)
}

func TestProposalFromAnEarlierLeaderEpochOfTheSameNodeIsRefused(t *testing.T) {
	s := newScript(t, false)
	delayed := s.proposal(1, 2)
	s.apply(Command{Update: &Update{From: s.as(3), Failed: []PartitionID{s.id}}})
	s.apply(s.proposal(1, 2, 3))
	s.apply(delayed)
	if s.expect(1, 1, 2, 3); s.partition().LeaderEpoch == 0 {
		t.Error("the leader epoch did not change")
	}
}
