package controller

import "testing"

func (s *script) election(unclean bool) Command {
	return Command{Elect: &Elect{Unclean: unclean, Partitions: []Term{{s.id, s.partition().LeaderEpoch}}}}
}

func TestPreferredReplicaLeadsAgainOnlyFromTheISR(t *testing.T) {
	s := newScript(t, false)
	s.restart(1, false)
	s.apply(s.election(false))
	s.expect(2, 2, 3)

	s.apply(s.proposal(2, 1, 3))
	granted := s.election(false)
	s.apply(granted)
	s.expect(1, 1, 2, 3)

	s.restart(1, false)
	s.apply(s.proposal(2, 1, 3))
	s.apply(granted) // a delayed copy
	s.expect(2, 1, 2, 3)
}

func TestUncleanElectionOnRequest(t *testing.T) {
	s := newScript(t, false)
	s.apply(Command{CreateTopic: &CreateTopic{Name: OffsetsTopic, ID: NewTopicID(), Partitions: 1}})
	s.fence(3, 2, 1)
	s.restart(3, false)
	internal := PartitionID{Topic: s.image.Topics[OffsetsTopic].ID}
	epoch := s.image.Topics[OffsetsTopic].Partitions[0].LeaderEpoch
	s.apply(Command{Update: &Update{From: s.as(3), Reports: []Report{{internal, epoch, LogState{}}}}})
	s.report(3, 5, 5, 0, 0)
	s.expect(NoLeader)

	s.apply(s.election(true))
	s.expect(3, 3)
	s.apply(Command{Elect: &Elect{Unclean: true, Partitions: []Term{{internal, epoch}}}})
	if s.image.Topics["orders"].Unclean || s.image.Topics[OffsetsTopic].Partitions[0].Leader != NoLeader {
		t.Error("the request changed the topic's setting, or reached an internal topic")
	}
}
