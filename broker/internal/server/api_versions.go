package server

import (
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// served lists the requests and their versions.
var served = []struct {
	key             kmsg.Key
	lowest, highest int16
}{
	{kmsg.Produce, 0, 12}, // 0 to 2 are refused, but librdkafka does not compress without them
	{kmsg.Fetch, 4, 13},
	{kmsg.ListOffsets, 1, 7},
	{kmsg.Metadata, 0, 12},
	{kmsg.OffsetCommit, 2, 8},
	{kmsg.OffsetFetch, 1, 8},
	{kmsg.FindCoordinator, 0, 4},
	{kmsg.JoinGroup, 0, 9},
	{kmsg.Heartbeat, 0, 4},
	{kmsg.LeaveGroup, 0, 5},
	{kmsg.SyncGroup, 0, 5},
	{kmsg.ApiVersions, 0, 4},
	{kmsg.CreateTopics, 0, 7},
	{kmsg.DeleteTopics, 0, 6},
	{kmsg.DeleteRecords, 0, 2},
	{kmsg.CreatePartitions, 0, 3},
	{kmsg.InitProducerID, 0, 5},
	{kmsg.AddPartitionsToTxn, 0, 3},
	{kmsg.AddOffsetsToTxn, 0, 4},
	{kmsg.EndTxn, 0, 5},
	{kmsg.TxnOffsetCommit, 0, 5},
	{kmsg.OffsetForLeaderEpoch, 2, 4},
}

func serves(key, version int16) bool {
	for _, api := range served {
		if api.key.Int16() == key {
			return api.lowest <= version && version <= api.highest
		}
	}
	return false
}

// apiVersions answers a version that is too new in version 0, which every client can read.
func apiVersions(req *kmsg.ApiVersionsRequest) reply {
	resp := kmsg.NewPtrApiVersionsResponse()
	if serves(req.Key(), req.Version) {
		resp.Version = req.Version
	} else {
		resp.ErrorCode = code(kafka.UnsupportedVersion)
	}
	for _, api := range served {
		resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: api.key.Int16(), MinVersion: api.lowest, MaxVersion: api.highest})
	}
	const feature, level = "transaction.version", 2 // the epoch rises with each transaction (KIP-890)
	resp.SupportedFeatures = []kmsg.ApiVersionsResponseSupportedFeature{{Name: feature, MinVersion: 1, MaxVersion: level}}
	resp.FinalizedFeatures, resp.FinalizedFeaturesEpoch = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: feature, MinVersionLevel: level, MaxVersionLevel: level}}, 0
	return ready(resp)
}
