package differential_test

import "github.com/twmb/franz-go/pkg/kmsg"

func (s *session) apiVersions() {
	req := &kmsg.ApiVersionsRequest{
		Version: s.version(kmsg.ApiVersions), ClientSoftwareName: pick(s, "differential", "differential", "", "no spaces"), ClientSoftwareVersion: mostly(s, "1.0", "-"),
	}
	if s.odd(15, "unknown version") {
		req.Version = 99
	}
	s.askAsIs(s.anyNode(), req)
}

func (s *session) findCoordinator() {
	key := s.drawGroupName(s.drawGroup())
	s.ask(s.anyNode(), &kmsg.FindCoordinatorRequest{
		CoordinatorType: mostly(s, pick[int8](s, ofGroup, ofTransaction), 9), CoordinatorKey: key, CoordinatorKeys: []string{key, s.prefix + "other"}[:s.rng.IntN(3)],
	})
}

func (s *session) describeCluster() {
	s.ask(s.anyNode(), &kmsg.DescribeClusterRequest{
		IncludeClusterAuthorizedOperations: s.chance(50), EndpointType: pick[int8](s, 1, 1, 1, 0, 2, 3), IncludeFencedBrokers: s.chance(50),
	})
}

func (s *session) electLeaders() {
	p := s.drawPartition()
	s.ask(s.anyNode(), &kmsg.ElectLeadersRequest{
		ElectionType: mostly(s, pick[int8](s, 0, 1), 2), TimeoutMillis: timeoutMillis,
		Topics: []kmsg.ElectLeadersRequestTopic{{Topic: p.topic.name, Partitions: []int32{p.index}}},
	})
}

func (s *session) listPartitionReassignments() {
	p := s.drawPartition()
	s.ask(s.anyNode(), &kmsg.ListPartitionReassignmentsRequest{
		TimeoutMillis: timeoutMillis, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: p.topic.name, Partitions: []int32{p.index}}},
	})
}

func (s *session) describeLogDirs() {
	p := s.drawPartition()
	s.ask(s.aimAt(p), &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: p.topic.name, Partitions: []int32{p.index}}}})
}

// authenticate comes to listeners that ask for none.
func (s *session) authenticate() {
	s.ask(s.anyNode(), pick[kmsg.Request](s, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00a\x00b")}))
}

func (s *session) describeQuorum() {
	s.ask(s.anyNode(), &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{
		Topic: pick(s, "__cluster_metadata", "__cluster_metadata", s.topics[0].name), Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: mostly[int32](s, 0, 1)}},
	}}})
}

// alterPartitionAssignments asks for no move that Kafka would make, since our replicas stay where they are.
func (s *session) alterPartitionAssignments() {
	p := s.drawPartition()
	replicas := pick(s, nil, []int32{}, []int32{1, 1, 2}, []int32{1, 2, 9})
	if p.exists() && p.topic.placed && s.chance(40) {
		replicas = p.topic.replicas[p.index]
	}
	s.ask(s.anyNode(), &kmsg.AlterPartitionAssignmentsRequest{
		TimeoutMillis: timeoutMillis, AllowReplicationFactorChange: true, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
			Topic: p.topic.name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: p.index, Replicas: replicas}},
		}},
	})
}
