package server

import (
	"maps"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/group"
	"github.com/onceward/onceward/broker/internal/log"
)

// offsetFetch runs as a reply, so that it sees the commits before it on its connection.
func (s *Server) offsetFetch(from caller, req *kmsg.OffsetFetchRequest) reply {
	return func() kmsg.Response {
		resp := req.ResponseKind().(*kmsg.OffsetFetchResponse)
		find := s.lookup(from)
		find.catchUp() // or the offsets of a topic that was just deleted could show
		if req.Version >= 8 {
			toldAll := map[string]bool{}
			for _, want := range req.Groups {
				if want.Topics == nil && toldAll[want.Group] { // or a small request could ask for gigabytes
					continue
				}
				found := find.groupOffsets(want, req.RequireStable)
				if found.ErrorCode != 0 {
					found.Topics = nil
				}
				if resp.Groups = append(resp.Groups, found); want.Topics == nil && len(found.Topics) > 0 {
					toldAll[want.Group] = true
				}
			}
			return resp
		}
		want := kmsg.OffsetFetchRequestGroup{Group: req.Group}
		if req.Topics != nil {
			want.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
		}
		for _, topic := range req.Topics {
			want.Topics = append(want.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Topic, Partitions: topic.Partitions})
		}
		found := find.groupOffsets(want, req.RequireStable)
		if resp.ErrorCode = found.ErrorCode; resp.ErrorCode != 0 && req.Version >= 2 {
			return resp
		}
		for _, topic := range found.Topics {
			answer := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic}
			for _, p := range topic.Partitions {
				answer.Partitions = append(answer.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
			}
			resp.Topics = append(resp.Topics, answer)
		}
		return resp
	}
}

// groupOffsets puts an error on each partition too: version 1 has no other
// place for it, and without it a client would read "no offset".
func (l *lookup) groupOffsets(want kmsg.OffsetFetchRequestGroup, stable bool) kmsg.OffsetFetchResponseGroup {
	offsets, unstable, err := l.Groups.Offsets(want.Group)
	if err == nil && !l.sure {
		offsets, err = nil, kafka.NotCoordinatorForGroup
	}
	maps.DeleteFunc(offsets, func(_ group.TopicPartition, o group.Offset) bool { return l.view.Deleted(o.TopicID) })
	found := kmsg.OffsetFetchResponseGroup{Group: want.Group, ErrorCode: code(err)}
	if want.Topics == nil {
		want.Topics = allTopics(offsets)
	}
	for _, topic := range want.Topics {
		answer := kmsg.OffsetFetchResponseGroupTopic{Topic: topic.Topic}
		for _, index := range topic.Partitions {
			partition, problem := group.TopicPartition{Topic: topic.Topic, Partition: index}, err
			offset, ok := offsets[partition]
			if err == nil && stable && unstable[partition] { // KIP-447
				ok, problem = false, kafka.UnstableOffsetCommit
			}
			if !ok {
				offset = group.Offset{Offset: -1, LeaderEpoch: log.NoEpoch}
			}
			answer.Partitions = append(answer.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
				Partition: index, Offset: offset.Offset, LeaderEpoch: offset.LeaderEpoch, Metadata: &offset.Metadata, ErrorCode: code(problem),
			})
		}
		found.Topics = append(found.Topics, answer)
	}
	return found
}

func allTopics(offsets map[group.TopicPartition]group.Offset) (topics []kmsg.OffsetFetchRequestGroupTopic) {
	for _, p := range slices.SortedFunc(maps.Keys(offsets), group.TopicPartition.Compare) {
		if len(topics) == 0 || topics[len(topics)-1].Topic != p.Topic {
			topics = append(topics, kmsg.OffsetFetchRequestGroupTopic{Topic: p.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.Partition)
	}
	return topics
}
