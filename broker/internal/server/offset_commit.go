package server

import (
	"cmp"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/group"
)

func (s *Server) offsetCommit(from caller, req *kmsg.OffsetCommitRequest) reply {
	resp, find := req.ResponseKind().(*kmsg.OffsetCommitResponse), s.lookup(from)
	var commits []group.Commit
	for _, topic := range req.Topics {
		answer := kmsg.OffsetCommitResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			offset := group.Offset{Offset: p.Offset, LeaderEpoch: p.LeaderEpoch}
			if p.Metadata != nil {
				offset.Metadata = *p.Metadata
			}
			_, err := find.partitionID(topic.Topic, byName, p.Partition)
			switch {
			case err != nil && find.tried && !find.sure:
				err = kafka.GroupCoordinatorNotAvailable
			case len(offset.Metadata) > group.MaxMetadata:
				err = kafka.OffsetMetadataTooLarge
			case err == nil:
				commits = append(commits, group.Commit{TopicPartition: group.TopicPartition{Topic: topic.Topic, Partition: p.Partition}, Offset: offset})
			}
			answer.Partitions = append(answer.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code(err)})
		}
		resp.Topics = append(resp.Topics, answer)
	}
	wait := s.Groups.Commit(req.Group, req.MemberID, req.Generation, commits)
	return func() kmsg.Response {
		outcome := code(wait(from))
		for _, topic := range resp.Topics {
			for i := range topic.Partitions {
				topic.Partitions[i].ErrorCode = cmp.Or(topic.Partitions[i].ErrorCode, outcome)
			}
		}
		return resp
	}
}
