package differential_test

import (
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// move sends a few requests, and returns once the cluster is at rest again.
type move struct {
	weight int
	play   func(*session)
}

// areas group the moves. Each seed dwells on one, so that it reaches deep states.
var areas = [][]move{
	{
		{8, (*session).producePlain}, {10, (*session).produceFlawed}, {14, (*session).produceIdempotent},
		{14, (*session).fetch}, {7, (*session).listOffsets}, {2, (*session).offsetForLeaderEpoch},
		{2, (*session).deleteRecords}, {2, (*session).describeProducers},
	},
	{
		{18, (*session).produceTransactional}, {9, (*session).endTxn}, {7, (*session).commitInTransaction},
		{5, (*session).initProducerID}, {3, (*session).addPartitionsToTxn}, {6, (*session).fetch}, {3, (*session).offsetFetch},
		{2, (*session).listOffsets}, {1, (*session).describeTransactions}, {2, (*session).listTransactions},
		{1, (*session).writeTxnMarkers},
	},
	{
		{16, (*session).joinGroup}, {10, (*session).syncGroup}, {6, (*session).heartbeat}, {6, (*session).leaveGroup},
		{8, (*session).offsetCommit}, {5, (*session).offsetFetch}, {3, (*session).offsetDelete}, {2, (*session).deleteGroups},
		{1, (*session).describeGroups}, {2, (*session).listGroups}, {2, (*session).findCoordinator},
	},
	{
		{5, (*session).createTopics}, {2, (*session).createPartitions}, {2, (*session).deleteTopics}, {5, (*session).metadata},
		{2, (*session).describeConfigs}, {2, (*session).alterConfigs}, {3, (*session).incrementalAlterConfigs},
		{2, (*session).apiVersions}, {1, (*session).describeCluster}, {1, (*session).electLeaders},
		{1, (*session).listPartitionReassignments}, {1, (*session).describeLogDirs}, {1, (*session).authenticate},
		{2, (*session).describeTopicPartitions}, {1, (*session).describeQuorum}, {1, (*session).alterPartitionAssignments},
	},
}

// play makes the stream's nth move. Each has its own random numbers.
func (s *session) play(n int) {
	if s.rng = rand.New(rand.NewPCG(s.seed, uint64(n))); n == 0 {
		s.setUp()
		return
	} else if n == s.moves-1 {
		untouched := &topic{name: s.barrierTopic(), replicas: [][]int32{{3}}}
		lastMoves[s.seed%uint64(len(lastMoves))](s, partition{untouched, 0})
		return
	}
	moves := areas[s.seed%uint64(len(areas))]
	if s.chance(50) {
		moves = slices.Concat(areas...)
	}
	total := 0
	for _, m := range moves {
		total += m.weight
	}
	lot := s.rng.IntN(total)
	for _, m := range moves {
		if lot -= m.weight; lot < 0 {
			m.play(s)
			return
		}
	}
}

func (s *session) setUp() {
	// A new Kafka cluster makes its internal topics when it is first asked for a coordinator.
	s.coordinator(ofGroup, s.prefix)
	s.coordinator(ofTransaction, s.prefix)
	s.setUpTopics()
	for node := range int32(nodes) {
		s.await("the coordinators to load", func() bool {
			return s.peek(node+1, kmsg.NewPtrListGroupsRequest()).(*kmsg.ListGroupsResponse).ErrorCode == 0 &&
				s.peek(node+1, kmsg.NewPtrListTransactionsRequest()).(*kmsg.ListTransactionsResponse).ErrorCode == 0
		})
	}
	s.setUpGroups()
	s.setUpProducers()
}

// tidy removes all that can be removed. Transactional ids stay until they expire.
func (s *session) tidy() {
	s.abortTransactions()
	s.removeGroups()
	req := &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new(s.barrierTopic())}}}
	for _, t := range s.topics {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &t.name})
	}
	s.peek(1, req)
}
