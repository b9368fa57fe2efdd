package server

import (
	"fmt"
	"maps"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
)

// maxDescribedPartitions is the most in one answer, as in Kafka.
const maxDescribedPartitions = 2000

// describeTopicPartitions is Metadata in pages, with the replicas that may lead though not in sync (KIP-966).
func (s *Server) describeTopicPartitions(from caller, req *kmsg.DescribeTopicPartitionsRequest) reply {
	return s.admin(from, 0, func(find *lookup) kmsg.Response {
		resp := req.ResponseKind().(*kmsg.DescribeTopicPartitionsResponse)
		var cursor kmsg.DescribeTopicPartitionsRequestCursor
		var names []string
		var badCursor error
		for _, want := range req.Topics {
			names = append(names, want.Topic)
		}
		if req.Cursor != nil {
			if cursor = *req.Cursor; cursor.Partition < 0 || len(names) > 0 && !slices.Contains(names, cursor.Topic) {
				badCursor, cursor.Topic = fmt.Errorf("the cursor is outside the request: %w", kafka.InvalidRequest), ""
			}
		}
		if len(names) == 0 && badCursor == nil {
			names = slices.Collect(maps.Keys(find.view.Topics))
		}
		slices.Sort(names)
		names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name < cursor.Topic })
		room := max(1, min(int(req.ResponsePartitionLimit), maxDescribedPartitions))
		for _, name := range names {
			if room == 0 {
				resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
				break
			}
			answer := kmsg.NewDescribeTopicPartitionsResponseTopic()
			t, err := find.namedTopic(name)
			if badCursor != nil {
				err = badCursor
			}
			if answer.Topic, answer.ErrorCode = &name, code(err); err == nil {
				first := 0
				answer.AuthorizedOperations = topicOperations
				if name == cursor.Topic {
					first = min(int(cursor.Partition), len(t.Partitions))
				}
				end := min(first+room, len(t.Partitions))
				answer.TopicID, answer.IsInternal, answer.Partitions = t.ID, controller.Internal(name), describePartitions(find.view.Image, t, first, end)
				if room -= end - first; end < len(t.Partitions) {
					resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: int32(end)}
				}
			}
			if resp.Topics = append(resp.Topics, answer); resp.NextCursor != nil {
				break
			}
		}
		return resp
	})
}

func describePartitions(image *controller.Image, t *controller.Topic, first, end int) (answers []kmsg.DescribeTopicPartitionsResponseTopicPartition) {
	for i, p := range t.Partitions[first:end] {
		answers = append(answers, kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition: int32(first + i), LeaderID: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR,
			EligibleLeaderReplicas: append([]int32{}, p.Eligible...), LastKnownELR: append([]int32{}, p.Unsure...), OfflineReplicas: offline(image, p),
		})
	}
	return answers
}
