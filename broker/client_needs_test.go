package broker_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

func TestVersionsAndFeaturesThatClientsNeedAreAdvertised(t *testing.T) {
	r := newRig(t)
	got := exactly[*kmsg.ApiVersionsResponse](r, 1, 3, &kmsg.ApiVersionsRequest{ClientSoftwareName: "test", ClientSoftwareVersion: "1"})
	for key, want := range map[kmsg.Key][2]int16{
		kmsg.Produce: {0, 12}, kmsg.Fetch: {4, 13}, kmsg.ListOffsets: {1, 7}, kmsg.Metadata: {0, 12},
		kmsg.OffsetCommit: {2, 8}, kmsg.OffsetFetch: {1, 8}, kmsg.OffsetForLeaderEpoch: {2, 4},
		kmsg.FindCoordinator: {}, kmsg.JoinGroup: {}, kmsg.SyncGroup: {}, kmsg.Heartbeat: {}, kmsg.LeaveGroup: {},
		kmsg.InitProducerID: {}, kmsg.AddPartitionsToTxn: {}, kmsg.AddOffsetsToTxn: {}, kmsg.EndTxn: {0, 5}, kmsg.TxnOffsetCommit: {0, 5},
	} {
		if !slices.ContainsFunc(got.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool {
			return api.ApiKey == key.Int16() && api.MinVersion <= want[0] && api.MaxVersion >= want[1]
		}) {
			t.Errorf("%s is not advertised from version %d to %d", key.Name(), want[0], want[1])
		}
	}
	if !slices.ContainsFunc(got.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == "transaction.version" && f.MaxVersionLevel == 2
	}) {
		t.Errorf("the features are %+v", got.FinalizedFeatures)
	}
}

// A client may resolve localhost to ::1, where nothing listens.
func TestNodesAreAdvertisedByAddressNotAsLocalhost(t *testing.T) {
	r := newRig(t)
	var hosts []string
	for _, node := range ask[*kmsg.MetadataResponse](r, 1, &kmsg.MetadataRequest{}).Brokers {
		hosts = append(hosts, node.Host)
	}
	hosts = append(hosts, exactly[*kmsg.FindCoordinatorResponse](r, 1, 3, &kmsg.FindCoordinatorRequest{CoordinatorKey: groupID}).Host)
	if !slices.Equal(hosts, slices.Repeat([]string{"127.0.0.1"}, 4)) {
		t.Errorf("advertised %q", hosts)
	}
}

func TestBatchOfAnOlderMagicIsNotStored(t *testing.T) {
	r := newRig(t)
	const atMagic = 16 // which the checksum does not cover
	b := batchOf(1, 0, "old")
	b[atMagic] = 1
	_, err := r.produce(r.leader(), produceRequest(-1, patience, b))
	r.expect(err, kafka.InvalidRecord)
	r.store(0, 0, "new")
}

func TestSubscriptionAndAssignmentPassThroughAsBytes(t *testing.T) {
	r := newRig(t)
	future := []byte("\x7f\xff a version that nobody knows \x00\xff")
	var joined *kmsg.JoinGroupResponse
	r.must(r.whenLoaded(func() error {
		joined = exactly[*kmsg.JoinGroupResponse](r, r.coordinator(), 3, &kmsg.JoinGroupRequest{
			Group: groupID, SessionTimeoutMillis: int32(patience.Milliseconds()), RebalanceTimeoutMillis: int32(patience.Milliseconds()),
			ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: future}},
		})
		return wire.Error(joined.ErrorCode)
	}))
	synced := ask[*kmsg.SyncGroupResponse](r, r.coordinator(), &kmsg.SyncGroupRequest{
		Group: groupID, MemberID: joined.MemberID, Generation: joined.Generation, ProtocolType: new("consumer"), Protocol: joined.Protocol,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: future}},
	})
	if len(joined.Members) != 1 || !bytes.Equal(joined.Members[0].ProtocolMetadata, future) || !bytes.Equal(synced.MemberAssignment, future) {
		t.Errorf("joined %+v, synced %+v", joined, synced)
	}
}
