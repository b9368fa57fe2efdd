package fetch

import (
	"cmp"
	"context"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/wire"
)

// bounds calls found with the start and end of each route's log, or sets the
// route back. Its error is the connection's.
func (s *source) bounds(ctx context.Context, routes []route, isolation int8, found func(r route, start, end int64)) error {
	if len(routes) == 0 {
		return nil
	}
	starts, err := s.listOffsets(ctx, routes, cluster.Earliest, isolation)
	if err != nil {
		return err
	}
	ends, err := s.listOffsets(ctx, routes, cluster.Latest, isolation)
	if err != nil {
		return err
	}
	for _, r := range routes {
		start, hasStart := starts[name{r.topic, r.partition}]
		end, hasEnd := ends[name{r.topic, r.partition}]
		switch refusal := wire.Error(cmp.Or(start.ErrorCode, end.ErrorCode)); {
		case !hasStart || !hasEnd:
			return wire.ErrMalformed
		case refusal != nil:
			s.setBack(r, refusal)
		case start.Offset < 0 || end.Offset < 0:
			s.setBack(r, kafka.OffsetNotAvailable)
		default:
			found(r, start.Offset, end.Offset)
		}
	}
	return nil
}

func (s *source) listOffsets(ctx context.Context, routes []route, which int64, isolation int8) (map[name]kmsg.ListOffsetsResponseTopicPartition, error) {
	topics := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, r := range routes {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch, p.Timestamp = r.partition, r.epoch, which
		topics[r.topic] = append(topics[r.topic], p)
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.ReplicaID, req.IsolationLevel = -1, isolation
	for topic, partitions := range topics {
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: partitions})
	}
	resp, err := req.RequestWith(ctx, s.conn)
	if err != nil {
		return nil, err
	}
	answers := make(map[name]kmsg.ListOffsetsResponseTopicPartition, len(routes))
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			answers[name{t.Topic, p.Partition}] = p
		}
	}
	return answers, nil
}
