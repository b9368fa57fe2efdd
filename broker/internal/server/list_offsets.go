package server

import (
	"errors"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/log"
)

func (s *Server) listOffsets(from caller, req *kmsg.ListOffsetsRequest) reply {
	return func() kmsg.Response {
		resp, find := req.ResponseKind().(*kmsg.ListOffsetsResponse), s.lookup(from)
		for _, topic := range req.Topics {
			answer := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
			for _, want := range topic.Partitions {
				at := log.NoPosition()
				p, err := find.partition(topic.Topic, byName, want.Partition)
				if err == nil {
					at, err = p.Locate(want.CurrentLeaderEpoch, want.Timestamp, req.IsolationLevel == readCommitted)
				}
				if errors.Is(err, kafka.OffsetNotAvailable) && req.Version < 5 { // which brought that error (KIP-207)
					err = kafka.LeaderNotAvailable
				}
				answer.Partitions = append(answer.Partitions, kmsg.ListOffsetsResponseTopicPartition{
					Partition: want.Partition, ErrorCode: code(err), Timestamp: at.Timestamp, Offset: at.Offset, LeaderEpoch: at.Epoch,
				})
			}
			resp.Topics = append(resp.Topics, answer)
		}
		return resp
	}
}
