package broker_test

import (
	"errors"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/internal/wire"
)

const groupID = "billing"

func (r *rig) coordinator() int {
	r.Helper()
	node, err := r.Coordinator(r.ctx, groupID)
	r.must(err)
	return node
}

// whenLoaded repeats a request for as long as the coordinator says that it is loading.
func (r *rig) whenLoaded(request func() error) error {
	for {
		if err := request(); !errors.Is(err, kafka.GroupLoadInProgress) || r.ctx.Err() != nil {
			return err
		}
	}
}

func subscription() []byte {
	return (&kmsg.ConsumerMemberMetadata{Topics: []string{topic}}).AppendTo(nil)
}

func (r *rig) joinAlone() (member string, generation int32) {
	r.Helper()
	join := &kmsg.JoinGroupRequest{
		Group: groupID, SessionTimeoutMillis: int32(patience.Milliseconds()), ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription()}},
	}
	invited := ask[*kmsg.JoinGroupResponse](r, r.coordinator(), join)
	r.expect(wire.Error(invited.ErrorCode), kafka.MemberIDRequired)
	join.MemberID = invited.MemberID
	joined := ask[*kmsg.JoinGroupResponse](r, r.coordinator(), join)
	r.must(wire.Error(joined.ErrorCode))
	r.expect(r.commit(r.coordinator(), joined.MemberID, joined.Generation, 1), kafka.RebalanceInProgress)
	sync := &kmsg.SyncGroupRequest{Group: groupID, MemberID: joined.MemberID, Generation: joined.Generation, ProtocolType: joined.ProtocolType, Protocol: joined.Protocol}
	r.must(wire.Error(ask[*kmsg.SyncGroupResponse](r, r.coordinator(), sync).ErrorCode))
	return joined.MemberID, joined.Generation
}

func (r *rig) commit(node int, member string, generation int32, offset int64) error {
	r.Helper()
	req := &kmsg.OffsetCommitRequest{Group: groupID, MemberID: member, Generation: generation, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: 7, Metadata: new("note")}}},
	}}
	return wire.Error(ask[*kmsg.OffsetCommitResponse](r, node, req).Topics[0].Partitions[0].ErrorCode)
}

func (r *rig) committed(node int) (kmsg.OffsetFetchResponseTopicPartition, error) {
	r.Helper()
	req := &kmsg.OffsetFetchRequest{Group: groupID, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}}}
	resp := ask[*kmsg.OffsetFetchResponse](r, node, req)
	if resp.ErrorCode != 0 {
		return kmsg.OffsetFetchResponseTopicPartition{}, wire.Error(resp.ErrorCode)
	}
	p := resp.Topics[0].Partitions[0]
	return p, wire.Error(p.ErrorCode)
}

func (r *rig) expectCommitted(offset int64) {
	r.Helper()
	var got kmsg.OffsetFetchResponseTopicPartition
	r.must(r.whenLoaded(func() (err error) { got, err = r.committed(r.coordinator()); return err }))
	if got.Offset != offset || got.LeaderEpoch != 7 || *got.Metadata != "note" {
		r.Fatalf("committed %+v, want offset %d", got, offset)
	}
}

func TestMembersAndOffsetsOutliveTheirCoordinator(t *testing.T) {
	r := newRig(t, brokertest.Durable)
	member, generation := r.joinAlone()
	for i, fault := range []func(){func() { r.Kill(r.coordinator()) }, func() { r.PowerLoss() }} {
		offset := int64(10 + i)
		r.must(r.commit(r.coordinator(), member, generation, offset))
		fault()
		r.restart()
		r.expectCommitted(offset)
		r.expect(r.commit(r.coordinator(), member, generation-1, 99), kafka.IllegalGeneration)
	}
	r.expect(r.commit(r.coordinator()%3+1, member, generation, 99), kafka.NotCoordinatorForGroup)
}

func TestCommitOnADeposedCoordinatorIsNeitherAcknowledgedNorShown(t *testing.T) {
	r := newRig(t)
	old := r.coordinator()
	r.must(r.commit(old, "", -1, 10))
	r.Isolate(old)
	r.expect(r.commit(old, "", -1, 20), kafka.NotCoordinatorForGroup)
	if r.coordinator() == old { // which waits for the others, as a node gives up before they give it up
		t.Fatal("it was not deposed")
	}
	r.Heal()
	r.settle()
	r.expectCommitted(10)
}

func TestLoadingCoordinatorNeverSaysNoOffset(t *testing.T) {
	r := newRig(t, func(c *broker.Config) { c.Nodes = 5 })
	// With the ISR down to two, the next leader is alone and its watermark cannot move.
	old := r.coordinator()
	r.Kill((old+1)%5 + 1)
	r.settle()
	r.must(r.commit(old, "", -1, 10))
	r.Kill(old)
	r.settle()
	got, err := r.committed(r.coordinator())
	if !errors.Is(err, kafka.GroupLoadInProgress) && (err != nil || got.Offset != 10) {
		t.Fatalf("committed %+v, %v", got, err)
	}
	r.restart()
	r.expectCommitted(10)
}

func TestStaticMemberIsStillKnownAfterAFailover(t *testing.T) {
	r := newRig(t)
	join := func() *kmsg.JoinGroupResponse {
		return exactly[*kmsg.JoinGroupResponse](r, r.coordinator(), 9, &kmsg.JoinGroupRequest{
			Group: groupID, InstanceID: new("host-1"), SessionTimeoutMillis: int32(patience.Milliseconds()), ProtocolType: "consumer",
			Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
		})
	}
	old := join()
	sync := &kmsg.SyncGroupRequest{Group: groupID, MemberID: old.MemberID, InstanceID: new("host-1"), Generation: old.Generation, ProtocolType: new("consumer"), Protocol: old.Protocol}
	r.must(wire.Error(exactly[*kmsg.SyncGroupResponse](r, r.coordinator(), 5, sync).ErrorCode))
	successor := join()
	r.Kill(r.coordinator())
	r.restart()
	for member, want := range map[string]error{old.MemberID: kafka.FencedInstanceID, successor.MemberID: nil} {
		r.expect(r.whenLoaded(func() error {
			req := &kmsg.HeartbeatRequest{Group: groupID, MemberID: member, InstanceID: new("host-1"), Generation: old.Generation}
			return wire.Error(exactly[*kmsg.HeartbeatResponse](r, r.coordinator(), 4, req).ErrorCode)
		}), want)
	}
}
