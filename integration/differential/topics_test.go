package differential_test

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type topic struct {
	name string
	// id is the last that the topic had, or one that none ever had.
	id [16]byte
	// replicas is empty while the topic does not exist. Each list begins with the leader.
	replicas [][]int32
	// placed means that the stream chose the replicas, so that both clusters have the same.
	placed bool
}

type partition struct {
	topic *topic
	index int32
}

func (p partition) exists() bool { return p.index >= 0 && int(p.index) < len(p.topic.replicas) }

func (p partition) leader() int32 { return p.topic.replicas[p.index][0] }

// drawPartition favours one, so that its log gets a long history.
func (s *session) drawPartition() partition {
	t := pick(s, s.topics[0], s.topics[0], s.topics[0], s.topics[0], s.topics[1], pick(s, s.topics[2:]...))
	count := int32(len(t.replicas))
	return partition{t, mostly(s, pick(s, 0, s.rng.Int32N(max(count, 1))), 0, 0, count, -1)}
}

// companion sometimes returns another partition for the same request.
func (s *session) companion(p partition) (other partition, ok bool) {
	other = s.drawPartition()
	return other, s.chance(40) && other != p && p.topic.placed && other.topic.placed && p.exists() &&
		(!other.exists() || other.leader() == p.leader())
}

// aimAt returns the leader, or now and then a follower or a node without a replica.
func (s *session) aimAt(p partition) int32 {
	switch {
	case !p.exists():
		return s.anyNode()
	case !s.odd(4, wrongNode):
		return p.leader()
	case len(p.topic.replicas[p.index]) > 1:
		return p.topic.replicas[p.index][1]
	}
	return p.leader()%nodes + 1
}

// drawTopic mostly spares the topics that carry the records.
func (s *session) drawTopic() *topic { return mostly(s, pick(s, s.topics[2:]...), s.topics[1]) }

func (s *session) drawName() string {
	return mostly(s, s.drawTopic().name, "", ".", s.prefix+"no spaces", s.prefix+strings.Repeat("n", 250))
}

func (s *session) drawReplicas(count int) []int32 {
	first := s.anyNode()
	replicas := []int32{first, first%nodes + 1, (first+1)%nodes + 1}
	return mostly(s, replicas[:count], replicas[:count%nodes+1], []int32{1, 1, 2}, []int32{1, 2, 9}, []int32{})
}

func placedTopic(name string, replicas ...[]int32) kmsg.CreateTopicsRequestTopic {
	want := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for i, list := range replicas {
		want.ReplicaAssignment = append(want.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: list})
	}
	return want
}

func (s *session) setUpTopics() {
	for i, name := range []string{"plain", "compacted", "x", "y"} {
		s.topics = append(s.topics, &topic{name: s.prefix + name, id: [16]byte{0: 0x55, 15: byte(i)}, placed: i < 2})
	}
	compacted := placedTopic(s.topics[1].name, []int32{1, 3, 2})
	compacted.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "cleanup.policy", Value: new("compact")}}
	s.ask(1, &kmsg.CreateTopicsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.CreateTopicsRequestTopic{
		placedTopic(s.topics[0].name, []int32{1, 2, 3}, []int32{1, 3, 2}, []int32{2, 3, 1}), compacted, placedTopic(s.barrierTopic(), []int32{3}),
	}})
	s.learnTopics()
}

// learnTopics waits until every node has acted on a change of topics.
func (s *session) learnTopics() {
	s.awaitMetadata()
	for _, t := range s.topics {
		known := s.peek(1, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &t.name}}}).(*kmsg.MetadataResponse).Topics[0]
		for _, p := range s.producers {
			if known.TopicID != t.id {
				p.forget(t)
			}
		}
		if t.replicas = make([][]int32, len(known.Partitions)); known.ErrorCode == 0 {
			t.id = known.TopicID
			s.text.alias("topic", fmt.Sprint(t.id))
		}
		for _, p := range known.Partitions {
			t.replicas[p.Partition] = p.Replicas
			s.await("a leader", func() bool { return s.offset(partition{t, p.Partition}, latest) >= 0 })
		}
	}
}

func (s *session) createTopics() {
	want := kmsg.CreateTopicsRequestTopic{
		Topic: s.drawName(), NumPartitions: mostly(s, pick[int32](s, 1, 2, -1), 0, -2), ReplicationFactor: mostly(s, pick[int16](s, 1, 2, 3, -1), 0, 4, -2),
	}
	if count := 1 + s.rng.IntN(nodes); s.chance(35) {
		want = placedTopic(want.Topic, s.drawReplicas(count), s.drawReplicas(count))
		want.NumPartitions, want.ReplicationFactor = mostly[int32](s, -1, 2), mostly[int16](s, -1, 3)
		want.ReplicaAssignment[1].Partition = mostly[int32](s, 1, 0, 2)
	}
	for range s.rng.IntN(3) {
		name, value := s.drawSetting()
		want.Configs = append(want.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: value})
	}
	req := &kmsg.CreateTopicsRequest{TimeoutMillis: timeoutMillis, ValidateOnly: s.chance(20), Topics: []kmsg.CreateTopicsRequestTopic{want}}
	if s.odd(4, "named twice") {
		req.Topics = append(req.Topics, want)
	}
	if s.ask(s.anyNode(), req); s.succeeded() {
		s.topics[1].placed = s.topics[1].placed && want.Topic != s.topics[1].name
		s.learnTopics()
	}
}

func (s *session) createPartitions() {
	t := s.drawTopic()
	have := int32(len(t.replicas))
	want := kmsg.CreatePartitionsRequestTopic{Topic: t.name, Count: pick(s, have+1, have+1, have+1, have, 0, -1)}
	if have > 0 && s.chance(40) {
		for range mostly(s, 1, 0, 2) {
			want.Assignment = append(want.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: s.drawReplicas(len(t.replicas[0]))})
		}
	}
	req := &kmsg.CreatePartitionsRequest{TimeoutMillis: timeoutMillis, ValidateOnly: s.chance(20), Topics: []kmsg.CreatePartitionsRequestTopic{want}}
	if s.odd(4, "named twice") {
		req.Topics = append(req.Topics, want)
	}
	if s.ask(s.anyNode(), req); s.succeeded() {
		t.placed = false
		s.learnTopics()
	}
}

func (s *session) deleteTopics() {
	t, name := s.drawTopic(), s.drawName()
	want := mostly(s, pick(s, kmsg.DeleteTopicsRequestTopic{Topic: &name}, kmsg.DeleteTopicsRequestTopic{TopicID: t.id}),
		kmsg.DeleteTopicsRequestTopic{}, kmsg.DeleteTopicsRequestTopic{Topic: &t.name, TopicID: t.id})
	req := &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis, TopicNames: []string{name}, Topics: []kmsg.DeleteTopicsRequestTopic{want}}
	if s.odd(4, "named twice") {
		req.TopicNames, req.Topics = append(req.TopicNames, name), append(req.Topics, want)
	}
	if s.ask(s.anyNode(), req); !s.succeeded() {
		return
	}
	s.learnTopics()
	for _, p := range s.producers {
		// Kafka would send an open transaction's marker to any new topic of the same name.
		if p.name != nil && s.transactionState(p).State == "Ongoing" {
			s.init(p, s.coordinator(ofTransaction, *p.name), firstInit(p))
		}
	}
	for _, g := range s.groups {
		s.flush(g) // which drops its offsets in the topic
	}
}

func (s *session) metadata() {
	req := kmsg.NewPtrMetadataRequest()
	req.Version = s.version(kmsg.Metadata)
	req.IncludeClusterAuthorizedOperations, req.IncludeTopicAuthorizedOperations = s.chance(20), s.chance(20)
	if !s.odd(10, "all topics") {
		req.Topics = []kmsg.MetadataRequestTopic{}
		byID := req.Version >= 10 && s.chance(60)
		for range s.rng.IntN(3) {
			t := pick(s, s.topics...)
			switch {
			case byID:
				req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{TopicID: t.id})
			case req.Version >= 4:
				req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: new(pick(s, t.name, s.drawName()))})
			case len(t.replicas) > 0: // These versions ask for the creation of others, which is off in the tests' Kafka.
				req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &t.name})
			}
		}
	}
	s.askAsIs(s.anyNode(), req)
}

func (s *session) describeTopicPartitions() {
	first, second := pick(s, s.topics...).name, s.drawName()
	req := &kmsg.DescribeTopicPartitionsRequest{
		Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: first}, {Topic: second}}, ResponsePartitionLimit: mostly(s, pick[int32](s, 1, 2, 3, 2000), 0, -1),
	}
	if s.chance(40) {
		req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: mostly(s, first, s.prefix+"unknown"), Partition: mostly(s, s.rng.Int32N(2), -1, 9)}
	}
	s.ask(s.anyNode(), req)
}
