package server

import "github.com/twmb/franz-go/pkg/kmsg"

func (s *Server) deleteRecords(from caller, req *kmsg.DeleteRecordsRequest) reply {
	return s.admin(from, req.TimeoutMillis, func(find *lookup) kmsg.Response {
		resp := req.ResponseKind().(*kmsg.DeleteRecordsResponse)
		for _, topic := range req.Topics {
			answer := kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic}
			for _, want := range topic.Partitions {
				start := int64(-1)
				p, err := find.partition(topic.Topic, byName, want.Partition)
				if err == nil {
					start, err = p.DeleteRecords(find.ctx, want.Offset)
				}
				answer.Partitions = append(answer.Partitions, kmsg.DeleteRecordsResponseTopicPartition{Partition: want.Partition, LowWatermark: start, ErrorCode: code(err)})
			}
			resp.Topics = append(resp.Topics, answer)
		}
		return resp
	})
}
