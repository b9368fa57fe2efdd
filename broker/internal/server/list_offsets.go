package server

import (
	"errors"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/replica"
)

// debuggingReplica is the replica id to which any replica, leading or not, tells the end of its own log.
const debuggingReplica = -2

// leastTimestamp is the least timestamp that has a meaning in a version of ListOffsets.
func leastTimestamp(version int16) int64 {
	switch {
	case version >= 9:
		return replica.LatestTiered
	case version >= 8:
		return replica.EarliestLocal
	case version >= 7:
		return replica.LatestTimestamp
	}
	return replica.EarliestOffset
}

func (s *Server) listOffsets(from caller, req *kmsg.ListOffsetsRequest) reply {
	return func() kmsg.Response {
		resp, find := req.ResponseKind().(*kmsg.ListOffsetsResponse), s.lookup(from)
		type place struct {
			topic string
			index int32
		}
		asked := map[place]int{}
		for _, topic := range req.Topics {
			for _, want := range topic.Partitions {
				asked[place{topic.Topic, want.Partition}]++
			}
		}
		for _, topic := range req.Topics {
			answer := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
			for _, want := range topic.Partitions {
				at := log.NoPosition()
				p, err := find.partition(topic.Topic, byName, want.Partition)
				switch {
				case asked[place{topic.Topic, want.Partition}] > 1:
					err = errRepeated
				case want.Timestamp < leastTimestamp(req.Version):
					err = kafka.UnsupportedVersion
				case err == nil && req.ReplicaID == debuggingReplica && want.Timestamp == replica.LatestOffset:
					at.Offset = p.Extent().End
				case err == nil:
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
