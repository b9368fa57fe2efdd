package differential_test

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// drawCommits has too much metadata only for a group that exists. Kafka would make one that comes and goes.
func (s *session) drawCommits(g *group) (topics []kmsg.OffsetCommitRequestTopic) {
	longest := 4096
	if g.state != "" && g.state != "Dead" {
		longest++
	}
	first, second := s.drawPartition(), s.drawPartition()
	for _, p := range []partition{first, second} {
		commit := kmsg.OffsetCommitRequestTopicPartition{
			Partition: p.index, Offset: mostly(s, s.rng.Int64N(100), -1, -5), LeaderEpoch: pick[int32](s, -1, 0, 4),
			Metadata: mostly(s, pick(s, nil, new("note")), new(strings.Repeat("m", 4096)), new(strings.Repeat("m", longest))),
		}
		topics = append(topics, kmsg.OffsetCommitRequestTopic{Topic: p.topic.name, TopicID: p.topic.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{commit}})
		if first.topic == second.topic {
			break
		}
	}
	return topics
}

func (s *session) offsetCommit() {
	g := s.drawGroup()
	who := identity{generation: -1}
	if !s.odd(25, "outsider") {
		who = s.drawIdentity(g)
	}
	s.ask(s.aim(ofGroup, g.name), &kmsg.OffsetCommitRequest{
		Group: g.name, MemberID: who.id, InstanceID: who.instance, Generation: who.generation, RetentionTimeMillis: -1, Topics: s.drawCommits(g),
	})
	s.settle(g)
}

func (s *session) offsetFetch() {
	name := mostly(s, s.drawGroup().name, s.prefix+"unknown")
	req := &kmsg.OffsetFetchRequest{
		Version: s.version(kmsg.OffsetFetch), Group: name, RequireStable: s.chance(60), Groups: []kmsg.OffsetFetchRequestGroup{{Group: name, MemberEpoch: -1}},
	}
	if req.Version < 2 || !s.odd(35, "all topics") {
		p := s.drawPartition()
		indexes := []int32{p.index, p.index + 1}
		req.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: p.topic.name, Partitions: indexes}}
		req.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: p.topic.name, TopicID: p.topic.id, Partitions: indexes}}
	}
	s.askAsIs(s.aim(ofGroup, name), req)
}

func (s *session) offsetDelete() {
	p, name := s.drawPartition(), s.drawGroupName(s.drawGroup())
	s.ask(s.aim(ofGroup, name), &kmsg.OffsetDeleteRequest{Group: name, Topics: []kmsg.OffsetDeleteRequestTopic{{
		Topic: p.topic.name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: p.index}},
	}}})
}

func (s *session) deleteGroups() {
	g := pick(s, s.groups...)
	name := s.drawGroupName(g)
	s.ask(s.aim(ofGroup, name), &kmsg.DeleteGroupsRequest{Groups: []string{name}})
	s.settle(g)
}

func (s *session) describeGroups() {
	name := s.drawGroupName(s.drawGroup())
	s.ask(s.aim(ofGroup, name), &kmsg.DescribeGroupsRequest{Groups: []string{name}, IncludeAuthorizedOperations: s.chance(50)})
}

// listGroups joins the answers of all nodes.
func (s *session) listGroups() {
	req := &kmsg.ListGroupsRequest{
		Version:      s.version(kmsg.ListGroups),
		StatesFilter: pick(s, nil, nil, []string{"Stable"}, []string{"empty", preparing, completing}, []string{"odd"}),
		TypesFilter:  pick(s, nil, []string{"Classic"}, []string{"consumer"}),
	}
	all := req.ResponseKind().(*kmsg.ListGroupsResponse)
	for node := range int32(nodes) {
		answer, err := s.send(node+1, req)
		s.must(err)
		one := answer.(*kmsg.ListGroupsResponse)
		all.ErrorCode, all.Groups = max(all.ErrorCode, one.ErrorCode), append(all.Groups, one.Groups...)
	}
	s.record(req, all, nil)
}

// commitInTransaction gives each producer its own group. Which groups share a
// partition of the offsets topic, and so an enrolment, differs between clusters.
func (s *session) commitInTransaction() {
	i := s.rng.IntN(len(s.groups))
	p, g := s.producers[2+i], s.groups[i]
	req := &kmsg.TxnOffsetCommitRequest{Version: bumpingCommit, Group: g.name, Generation: -1}
	if !p.bumps {
		if req.Version = s.versionWithin(kmsg.TxnOffsetCommit, 0, bumpingCommit-1); s.chance(85) {
			add := &kmsg.AddOffsetsToTxnRequest{TransactionalID: s.drawTransactionalID(p), Group: g.name}
			add.ProducerID, add.ProducerEpoch = s.claim(p)
			s.ask(s.aim(ofTransaction, add.TransactionalID), add)
		}
	}
	if s.chance(60) {
		who := s.drawIdentity(g)
		req.MemberID, req.InstanceID, req.Generation = who.id, who.instance, who.generation
	}
	for _, topic := range s.drawCommits(g) {
		want := kmsg.TxnOffsetCommitRequestTopic{Topic: topic.Topic}
		for _, c := range topic.Partitions {
			want.Partitions = append(want.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{
				Partition: c.Partition, Offset: c.Offset, LeaderEpoch: c.LeaderEpoch, Metadata: c.Metadata,
			})
		}
		req.Topics = append(req.Topics, want)
	}
	req.TransactionalID = s.drawTransactionalID(p)
	req.ProducerID, req.ProducerEpoch = s.claim(p)
	s.askAsIs(s.aim(ofGroup, g.name), req)
	s.settle(g)
}
