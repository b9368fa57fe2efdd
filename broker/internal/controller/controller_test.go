package controller

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/log"
)

// script is a cluster of three nodes with one partition, whose replicas are 1, 2, 3.
type script struct {
	*testing.T
	image *Image
	index uint64
	id    PartitionID
}

func newScript(t *testing.T, unclean bool) *script {
	s := &script{T: t, image: NewImage(), id: PartitionID{Topic: NewTopicID()}}
	for node := range int32(3) {
		s.restart(node+1, true)
	}
	s.apply(Command{CreateTopic: &CreateTopic{Name: "orders", ID: s.id.Topic, Partitions: 1, Settings: Settings{Unclean: unclean}}})
	return s
}

func (s *script) apply(c Command) {
	if err := s.try(c); err != nil {
		s.Fatal(err)
	}
}

// try sends c through the log's encoding, and checks that the image before it stays as it was.
func (s *script) try(c Command) error {
	data, err := Entry{Command: c}.Encode()
	entry, bad := Decode(data)
	if err := errors.Join(err, bad); err != nil {
		s.Fatal(err)
	}
	old := s.image
	before := fmt.Sprint(old.Brokers, old.Topics["orders"])
	s.index++
	s.image = old.Clone()
	result := s.image.Apply(s.index, entry.Command)
	if after := fmt.Sprint(old.Brokers, old.Topics["orders"]); after != before {
		s.Fatalf("a shared image changed from %s to %s", before, after)
	}
	return result
}

func (s *script) partition() Partition       { return s.image.Topics["orders"].Partitions[0] }
func (s *script) as(node int32) Registration { return Registration{node, s.image.Brokers[node].Epoch} }

func (s *script) restart(node int32, unsure bool) {
	s.apply(Command{Register: &Register{Replaces: s.as(node), Incarnation: fmt.Sprint(s.index), Unsure: unsure}})
}

func (s *script) fence(nodes ...int32) {
	for _, node := range nodes {
		s.apply(Command{Fence: new(s.as(node))})
	}
}

func (s *script) proposal(nodes ...int32) Command {
	change := ISRChange{Partition: s.id, Epoch: s.partition().Epoch}
	for _, node := range nodes {
		change.ISR = append(change.ISR, s.as(node))
	}
	return Command{Update: &Update{From: s.as(nodes[0]), ISRs: []ISRChange{change}}}
}

// report takes the log's epoch table as pairs of epoch and offset.
func (s *script) report(node int32, end, floor int64, table ...int64) {
	state := LogState{End: end, Floor: floor}
	for pair := range slices.Chunk(table, 2) {
		state.Epochs = append(state.Epochs, log.EpochStart{Epoch: int32(pair[0]), Offset: pair[1]})
	}
	s.apply(Command{Update: &Update{From: s.as(node), Reports: []Report{{s.id, s.partition().LeaderEpoch, state}}}})
}

func (s *script) expect(leader int32, isr ...int32) {
	s.Helper()
	if p := s.partition(); p.Leader != leader || !slices.Equal(p.ISR, isr) {
		s.Fatalf("want leader %d and ISR %v, got %+v", leader, isr, p)
	}
}

func TestFirstLiveMemberOfTheISRTakesOver(t *testing.T) {
	s := newScript(t, false)
	s.apply(s.proposal(1, 3))
	s.fence(1)
	s.expect(3, 3)
	if epoch := s.partition().LeaderEpoch; epoch != 1 {
		t.Errorf("leader epoch %d", epoch)
	}
}

func TestISRChangesOnlyByCompareAndSet(t *testing.T) {
	s := newScript(t, false)
	stale := s.proposal(1, 2)
	s.apply(s.proposal(2, 3)) // not the leader
	s.expect(1, 1, 2, 3)
	s.apply(s.proposal(1, 3))
	s.apply(stale)
	s.expect(1, 1, 3)
}

func TestFencedOrRestartedNodeIsNotAdmittedOnOldEvidence(t *testing.T) {
	s := newScript(t, false)
	s.fence(3)
	refused := s.proposal(1, 2, 3)
	s.apply(refused)
	s.apply(Command{Unfence: new(s.as(3))})
	s.apply(refused) // a delayed copy
	s.expect(1, 1, 2)

	oldRun := s.as(3)
	s.restart(3, true)
	proposal := s.proposal(1, 2, 3)
	proposal.Update.ISRs[0].ISR[2] = oldRun
	s.apply(proposal)
	s.expect(1, 1, 2)

	s.apply(s.proposal(1, 2, 3))
	s.apply(Command{Fence: &oldRun})
	s.apply(Command{Register: &Register{Replaces: oldRun, Incarnation: "delayed"}})
	s.expect(1, 1, 2, 3)
}

func TestReplicaThatLeftWhileTheWatermarkStoodMayLead(t *testing.T) {
	s := newScript(t, false)
	s.fence(3, 2, 1)
	s.restart(3, false)
	s.report(3, 5, 5, 0, 0)
	s.expect(NoLeader) // 3 left while 1 and 2 went on
	s.restart(2, false)
	s.report(2, 9, 5, 0, 0)
	s.expect(2, 2)
}

func TestUncleanElectionNeedsTheSetting(t *testing.T) {
	s := newScript(t, true)
	s.fence(3, 2, 1)
	s.restart(3, false)
	s.report(3, 5, 5, 0, 0)
	s.expect(3, 3)
	if eligible := s.partition().Eligible; len(eligible) > 0 {
		t.Errorf("%v are still eligible, with other logs", eligible)
	}
	s.apply(Command{CreateTopic: &CreateTopic{Name: OffsetsTopic, ID: NewTopicID(), Partitions: 1, Settings: Settings{Unclean: true}}})
	if s.image.Topics[OffsetsTopic].Unclean {
		t.Error("an internal topic allows unclean elections")
	}
}

func TestUnsureNodeWaitsForOneThatHasTheData(t *testing.T) {
	s := newScript(t, false)
	s.fence(3, 2)
	s.restart(1, true)
	s.report(1, 0, 0)
	s.expect(NoLeader)
	s.restart(2, false)
	s.report(2, 9, 9, 0, 0)
	s.expect(2, 2)
}

func TestUnsureNodesWaitEvenForOneThatLeftTheISRBefore(t *testing.T) {
	s := newScript(t, false)
	s.fence(1)
	s.restart(2, true)
	s.restart(3, true)
	s.report(2, 4, 0, 0, 0)
	s.report(3, 4, 0, 0, 0)
	s.expect(NoLeader)
	s.restart(1, false)
	s.report(1, 10, 0, 0, 0)
	s.expect(1, 1)
}

func TestAmongUnsureNodesTheLongestLogLeads(t *testing.T) {
	s := newScript(t, false)
	for node := range int32(3) {
		s.restart(node+1, true)
	}
	s.report(2, 3, 0, 0, 0)
	s.report(3, 4, 0, 0, 0)
	s.expect(NoLeader)
	s.report(1, 8, 0, 0, 0) // not even eligible, but it continues the others
	s.expect(1, 1)
}

func TestNewerEpochDoesNotBeatAcknowledgedRecords(t *testing.T) {
	s := newScript(t, false)
	for node := range int32(3) {
		s.restart(node+1, false)
	}
	s.report(1, 20, 5, 0, 0, 1, 5)
	s.report(2, 10, 10, 0, 0)
	s.report(3, 10, 10, 0, 0)
	s.expect(2, 2)
}

func TestLongStaleLogDoesNotBeatIntactOnes(t *testing.T) {
	for _, knowsItIsStale := range []bool{true, false} {
		s := newScript(t, false)
		s.restart(1, false)
		s.restart(2, false)
		s.restart(3, knowsItIsStale)
		floor := int64(15)
		if knowsItIsStale {
			floor = 5
		}
		s.report(1, 15, floor, 0, 0, 1, 5)
		s.report(2, 15, floor, 0, 0, 1, 5)
		s.report(3, 35, 5, 0, 0)
		s.expect(1, 1)
	}
}

func TestLeaderEpochRisesAboveTheWinnersLog(t *testing.T) {
	s := newScript(t, false)
	s.fence(3, 2, 1)
	s.restart(2, false)
	s.report(2, 9, 9, 0, 0, 4096, 8)
	if p := s.partition(); p.Leader != 2 || p.LeaderEpoch <= 4096 {
		t.Errorf("%+v", p)
	}
}

func TestPartitionStaysOfflineWhenAcknowledgedRecordsAreGone(t *testing.T) {
	s := newScript(t, false)
	for node := range int32(3) {
		s.apply(Command{Update: &Update{From: s.as(node + 1), Failed: []PartitionID{s.id}}})
	}
	for node := range int32(3) {
		s.report(node+1, 4, 10, 0, 0)
	}
	s.expect(NoLeader)
	if p := s.partition(); s.image.AwaitsReports(&p) {
		t.Error("the reports did not count")
	}
}

func TestCreateTopic(t *testing.T) {
	s := newScript(t, false)
	for want, c := range map[error]CreateTopic{
		nil:                            {Name: "orders", ID: s.id.Topic, Partitions: 1},
		kafka.TopicAlreadyExists:       {Name: "orders", Partitions: 1},
		kafka.InvalidTopic:             {Name: "../x", Partitions: 1},
		kafka.InvalidPartitionNumber:   {Name: "x", Partitions: MaxPartitions},
		kafka.InvalidReplicationFactor: {Name: "x", Partitions: 1, Replicas: 4},
	} {
		if err := s.try(Command{CreateTopic: &c}); !errors.Is(err, want) {
			t.Errorf("%+v: %v, want %v", c, err, want)
		}
	}
	s.fence(2)
	s.apply(Command{CreateTopic: &CreateTopic{Name: "wide", ID: NewTopicID(), Partitions: 3}})
	for _, p := range s.image.Topics["wide"].Partitions {
		if len(p.Replicas) != 3 || len(p.ISR) != 2 || slices.Contains(p.ISR, 2) || p.Leader != p.ISR[0] {
			t.Errorf("with node 2 fenced: %+v", p)
		}
	}
}

func TestCommandOfANewerReleaseIsRefused(t *testing.T) {
	if _, err := Decode([]byte{commandVersion + 1, '{', '}'}); !errors.Is(err, disk.ErrNewer) {
		t.Fatal(err)
	}
}
