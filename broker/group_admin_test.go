package broker_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/internal/wire"
)

func (r *rig) expectEqual(got, want string) {
	if r.Helper(); got != want {
		r.Fatalf("got %s, want %s", got, want)
	}
}

// listedGroups asks every node, as a client does.
func (r *rig) listedGroups(req kmsg.ListGroupsRequest) string {
	r.Helper()
	var found []string
	for node := range len(r.Addrs()) {
		r.must(r.whenLoaded(func() error {
			resp := exactly[*kmsg.ListGroupsResponse](r, node+1, 5, &req)
			for _, g := range resp.Groups {
				found = append(found, g.Group, g.ProtocolType, g.GroupState, g.GroupType)
			}
			return wire.Error(resp.ErrorCode)
		}))
	}
	return fmt.Sprint(found)
}

func (r *rig) describeGroup(version int16) kmsg.DescribeGroupsResponseGroup {
	r.Helper()
	return exactly[*kmsg.DescribeGroupsResponse](r, r.coordinator(), version, &kmsg.DescribeGroupsRequest{Groups: []string{groupID}}).Groups[0]
}

func (r *rig) deleteGroup(node int) error {
	r.Helper()
	return wire.Error(ask[*kmsg.DeleteGroupsResponse](r, node, &kmsg.DeleteGroupsRequest{Groups: []string{groupID}}).Groups[0].ErrorCode)
}

func (r *rig) deleteOffset(name string) error {
	r.Helper()
	resp := ask[*kmsg.OffsetDeleteResponse](r, r.coordinator(), &kmsg.OffsetDeleteRequest{Group: groupID, Topics: []kmsg.OffsetDeleteRequestTopic{
		{Topic: name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}},
	}})
	if resp.ErrorCode != 0 {
		return wire.Error(resp.ErrorCode)
	}
	return wire.Error(resp.Topics[0].Partitions[0].ErrorCode)
}

func (r *rig) leave(member string) {
	r.Helper()
	resp := exactly[*kmsg.LeaveGroupResponse](r, r.coordinator(), 2, &kmsg.LeaveGroupRequest{Group: groupID, MemberID: member})
	r.must(wire.Error(resp.ErrorCode))
}

func (r *rig) expectNoOffset() {
	r.Helper()
	var got kmsg.OffsetFetchResponseTopicPartition
	r.must(r.whenLoaded(func() (err error) { got, err = r.committed(r.coordinator()); return err }))
	if got.Offset != -1 {
		r.Fatalf("offset %d is committed", got.Offset)
	}
}

func TestGroupIsListedDescribedResetAndDeleted(t *testing.T) {
	r := newRig(t, brokertest.Durable)
	r.expectEqual(r.listedGroups(kmsg.ListGroupsRequest{}), "[]")
	r.expect(r.deleteGroup(r.coordinator()), kafka.GroupIdNotFound)
	r.expect(r.commit(r.coordinator(), "ghost", 3, 10), kafka.IllegalGeneration)

	member, generation := r.joinAlone()
	r.must(r.commit(r.coordinator(), member, generation, 10))
	r.expectEqual(r.listedGroups(kmsg.ListGroupsRequest{StatesFilter: []string{"empty", "STABLE"}, TypesFilter: []string{"Classic"}}), "[billing consumer Stable classic]")
	r.expectEqual(r.listedGroups(kmsg.ListGroupsRequest{StatesFilter: []string{"Empty"}}), "[]")
	r.expectEqual(r.listedGroups(kmsg.ListGroupsRequest{TypesFilter: []string{"share"}}), "[]")
	if g := r.describeGroup(6); g.State != "Stable" || g.Protocol != "range" || len(g.Members) != 1 || g.Members[0].MemberID != member ||
		g.Members[0].ClientHost != "/127.0.0.1" || !slices.Equal(g.Members[0].ProtocolMetadata, subscription()) {
		t.Fatalf("%+v", g)
	}
	r.expect(r.deleteGroup(r.coordinator()), kafka.NonEmptyGroup)
	r.expect(r.deleteGroup(r.coordinator()%3+1), kafka.NotCoordinatorForGroup)
	r.expect(r.commit(r.coordinator(), "", -1, 0), kafka.UnknownMemberId)

	r.leave(member)
	r.must(r.commit(r.coordinator(), "", -1, 0))
	r.PowerLoss()
	r.restart()
	r.expectCommitted(0)
	r.expectEqual(r.listedGroups(kmsg.ListGroupsRequest{}), "[billing consumer Empty classic]")

	r.must(r.deleteGroup(r.coordinator()))
	r.expectNoOffset()
	r.PowerLoss()
	r.restart()
	r.expectNoOffset()
	r.expectEqual(r.listedGroups(kmsg.ListGroupsRequest{}), "[]")
	for version, want := range map[int16]error{5: nil, 6: kafka.GroupIdNotFound} {
		g := r.describeGroup(version)
		r.expect(wire.Error(g.ErrorCode), want)
		r.expectEqual(g.State, "Dead")
	}
}

func TestOffsetsAreDeletedOnlyWhereNoMemberSubscribes(t *testing.T) {
	r := newRig(t)
	r.must(r.CreateTopic(r.ctx, "refunds", 1))
	r.expect(r.whenLoaded(func() error { return r.deleteOffset(topic) }), kafka.GroupIdNotFound)
	member, generation := r.joinAlone()
	r.must(r.commit(r.coordinator(), member, generation, 10))
	r.expect(r.deleteOffset(topic), kafka.GroupSubscribedToTopic)
	r.expect(r.deleteOffset("misspelt"), kafka.UnknownTopicOrPartition)
	r.must(r.deleteOffset("refunds"))
	r.expectCommitted(10)
	r.leave(member)
	r.must(r.deleteOffset(topic))
	r.expectNoOffset()
}

func TestGroupThatIsNamedManyTimesIsAnsweredOnce(t *testing.T) {
	r := newRig(t)
	member, generation := r.joinAlone()
	r.must(r.commit(r.coordinator(), member, generation, 10))
	offsets := exactly[*kmsg.OffsetFetchResponse](r, r.coordinator(), 8, &kmsg.OffsetFetchRequest{Groups: slices.Repeat([]kmsg.OffsetFetchRequestGroup{{Group: groupID}}, 100)})
	described := exactly[*kmsg.DescribeGroupsResponse](r, r.coordinator(), 5, &kmsg.DescribeGroupsRequest{Groups: slices.Repeat([]string{groupID}, 100)})
	if len(offsets.Groups) != 1 || len(described.Groups) != 1 {
		t.Fatalf("%d and %d answers", len(offsets.Groups), len(described.Groups))
	}
}

func TestDeletedGroupTakesTheOffsetsOfAnOpenTransactionWithIt(t *testing.T) {
	r := newRig(t)
	x := r.transactor(false, patience)
	x.commitOffset(5)
	r.must(r.deleteGroup(r.coordinator()))
	r.must(x.end(true))
	r.expectNoOffset()
}

func TestCommitThroughACoordinatorThatMissedATopicsRebirthIsNotAcknowledged(t *testing.T) {
	r := newRig(t, func(c *broker.Config) { c.SessionTimeout, c.ReplicaLagTime = patience/2, patience/2 })
	leader, err := r.Controller(r.ctx)
	r.must(err)
	id, lagging := "", leader
	for i := 0; lagging == leader; i++ {
		id = fmt.Sprint("group-", i)
		lagging, err = r.Coordinator(r.ctx, id)
		r.must(err)
	}
	stored := func() int64 {
		p, err := r.Partition(r.ctx, controller.OffsetsTopic, int(controller.ShardOf(id)))
		r.must(err)
		return p.LogEnds[lagging]
	}

	r.FailDisk(lagging, brokertest.DiskWrite, "controller", errors.New("the Raft log is stuck"))
	deleted := exactly[*kmsg.DeleteTopicsResponse](r, leader, 5, &kmsg.DeleteTopicsRequest{TopicNames: []string{topic}})
	r.must(wire.Error(deleted.Topics[0].ErrorCode))
	created := ask[*kmsg.CreateTopicsResponse](r, leader, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: 1, ReplicationFactor: -1}}})
	r.must(wire.Error(created.Topics[0].ErrorCode))

	commit := &kmsg.OffsetCommitRequest{Group: id, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 10}}},
	}}
	first := r.dial(lagging).Send(commit, time.Now().Add(patience))
	r.until(func() bool { return stored() > 0 })
	r.Heal()
	r.expect(wire.Error(result[*kmsg.OffsetCommitResponse](r, first).Topics[0].Partitions[0].ErrorCode), kafka.GroupLoadInProgress)

	r.must(wire.Error(ask[*kmsg.OffsetCommitResponse](r, lagging, commit).Topics[0].Partitions[0].ErrorCode))
	fetched := ask[*kmsg.OffsetFetchResponse](r, lagging, &kmsg.OffsetFetchRequest{Group: id})
	if len(fetched.Topics) != 1 || fetched.Topics[0].Partitions[0].Offset != 10 {
		t.Fatalf("%+v", fetched)
	}
}
