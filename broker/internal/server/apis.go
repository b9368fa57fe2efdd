package server

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// api is one of Kafka's requests, and the versions of it that are served.
type api struct {
	key             int16
	lowest, highest int16
	begin           func(*Server, caller, kmsg.Request) reply
}

func serving[Request kmsg.Request](lowest, highest int16, begin func(*Server, caller, Request) reply) api {
	var none Request
	return api{none.Key(), lowest, highest, func(s *Server, from caller, req kmsg.Request) reply { return begin(s, from, req.(Request)) }}
}

// served lists all requests. Those that set up a connection have no begin.
var served = slices.Concat(topicAPIs, coordinatorAPIs, clusterAPIs, []api{
	{key: kmsg.ApiVersions.Int16(), highest: 4},
	{key: kmsg.SASLHandshake.Int16(), highest: 1},
	{key: kmsg.SASLAuthenticate.Int16(), highest: 2},
})

// topicAPIs read, write and administer topics.
var topicAPIs = []api{
	serving(0, 12, (*Server).produce), // 0 to 2 are refused, but librdkafka does not compress without them
	serving(4, 13, (*Server).fetch),
	serving(1, 10, (*Server).listOffsets),
	serving(2, 4, (*Server).offsetForLeaderEpoch),
	serving(0, 12, (*Server).metadata),
	serving(0, 7, (*Server).createTopics),
	serving(0, 6, (*Server).deleteTopics),
	serving(0, 2, (*Server).deleteRecords),
	serving(0, 3, (*Server).createPartitions),
	serving(0, 4, (*Server).describeConfigs),
	serving(0, 2, (*Server).alterConfigs),
	serving(0, 1, (*Server).incrementalAlterConfigs),
	serving(0, 0, (*Server).describeProducers),
	serving(0, 4, (*Server).describeLogDirs),
	serving(0, 0, (*Server).describeTopicPartitions),
}

// coordinatorAPIs are those of groups and transactions.
var coordinatorAPIs = []api{
	serving(0, 4, (*Server).findCoordinator),
	serving(0, 9, (*Server).joinGroup),
	serving(0, 5, (*Server).syncGroup),
	serving(0, 4, (*Server).heartbeat),
	serving(0, 5, (*Server).leaveGroup),
	serving(2, 8, (*Server).offsetCommit),
	serving(1, 8, (*Server).offsetFetch),
	serving(0, 5, (*Server).initProducerID),
	serving(0, 3, (*Server).addPartitionsToTxn),
	serving(0, 4, (*Server).addOffsetsToTxn),
	serving(0, 5, (*Server).endTxn),
	serving(0, 5, (*Server).txnOffsetCommit),
	serving(0, 5, (*Server).listGroups),
	serving(0, 6, (*Server).describeGroups),
	serving(0, 2, (*Server).deleteGroups),
	serving(0, 0, (*Server).offsetDelete),
	serving(0, 2, (*Server).listTransactions),
	serving(0, 0, (*Server).describeTransactions),
	serving(1, 1, (*Server).writeTxnMarkers),
}

// clusterAPIs are about the nodes and who leads.
var clusterAPIs = []api{
	serving(0, 2, (*Server).describeCluster),
	serving(0, 2, (*Server).describeQuorum),
	serving(0, 2, (*Server).electLeaders),
	serving(0, 0, (*Server).listReassignments),
	serving(0, 1, (*Server).alterReassignments),
}

// findAPI returns nil unless the version is served.
func findAPI(key, version int16) *api {
	for i := range served {
		if a := &served[i]; a.key == key && a.lowest <= version && version <= a.highest {
			return a
		}
	}
	return nil
}

func serves(key, version int16) bool { return findAPI(key, version) != nil }
