package server

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/replica"
)

// offsetForLeaderEpoch lets a consumer check that the log was not cut beneath it (KIP-320).
func (s *Server) offsetForLeaderEpoch(from caller, req *kmsg.OffsetForLeaderEpochRequest) reply {
	resp, find := req.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse), s.lookup(from)
	for _, topic := range req.Topics {
		answer := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		for _, want := range topic.Partitions {
			end := replica.EpochEnd{Epoch: log.NoEpoch, End: -1}
			p, err := find.partition(topic.Topic, byName, want.Partition)
			if err == nil {
				end, err = p.EndOf(want.CurrentLeaderEpoch, want.LeaderEpoch)
			}
			answer.Partitions = append(answer.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: want.Partition, ErrorCode: code(err), LeaderEpoch: end.Epoch, EndOffset: end.End,
			})
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return ready(resp)
}
