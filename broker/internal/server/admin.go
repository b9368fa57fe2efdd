package server

import (
	"context"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
)

// defaultAdminTimeout serves clients that state none.
const defaultAdminTimeout = 10 * time.Second

// admin serves a request that describes or changes topics, from a view as recent as the request.
func (s *Server) admin(from caller, timeoutMillis int32, serve func(find *lookup) kmsg.Response) reply {
	return func() kmsg.Response {
		timeout := millis(timeoutMillis)
		if timeout <= 0 {
			timeout = defaultAdminTimeout
		}
		ctx, cancel := context.WithTimeout(from, timeout)
		defer cancel()
		find := s.lookup(ctx)
		if !s.informed(find.view) {
			return nil
		}
		find.catchUp()
		return serve(find)
	}
}

func (s *Server) createPartitions(from caller, req *kmsg.CreatePartitionsRequest) reply {
	return s.admin(from, req.TimeoutMillis, func(find *lookup) kmsg.Response {
		resp := req.ResponseKind().(*kmsg.CreatePartitionsResponse)
		for want, err := range once(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic }) {
			if err == nil {
				err = find.addPartitions(want, req.ValidateOnly)
			}
			resp.Topics = append(resp.Topics, kmsg.CreatePartitionsResponseTopic{Topic: want.Topic, ErrorCode: code(err), ErrorMessage: message(err)})
		}
		return resp
	})
}

func (l *lookup) addPartitions(want kmsg.CreatePartitionsRequestTopic, validateOnly bool) error {
	t, err := l.topic(want.Topic, byName)
	if err != nil {
		return err
	}
	c := &controller.AddPartitions{Topic: t.ID, Total: int(want.Count)}
	if want.Assignment != nil {
		c.Assignment = make([][]int32, len(want.Assignment))
	}
	for i, p := range want.Assignment {
		c.Assignment[i] = p.Replicas
	}
	if err := l.view.CheckPartitions(c); err != nil || validateOnly {
		return err
	}
	return l.Quorum.Propose(l.ctx, controller.Command{AddPartitions: c})
}

func (s *Server) deleteTopics(from caller, req *kmsg.DeleteTopicsRequest) reply {
	for _, name := range req.TopicNames {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	return s.admin(from, req.TimeoutMillis, func(find *lookup) kmsg.Response {
		resp := req.ResponseKind().(*kmsg.DeleteTopicsResponse)
		for want, err := range once(req.Topics, func(t kmsg.DeleteTopicsRequestTopic) string { return string(t.TopicID[:]) + text(t.Topic) }) {
			var t *controller.Topic
			if err == nil && (want.Topic == nil) == (want.TopicID == byName) {
				err = fmt.Errorf("give a topic's name or its id, and not both: %w", kafka.InvalidRequest)
			}
			if err == nil {
				t, err = find.topic(text(want.Topic), want.TopicID)
			}
			if err == nil {
				want.Topic, want.TopicID = &t.Name, t.ID
				err = s.Quorum.Propose(find.ctx, controller.Command{DeleteTopic: &t.ID})
			}
			resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{Topic: want.Topic, TopicID: want.TopicID, ErrorCode: code(err), ErrorMessage: message(err)})
		}
		return resp
	})
}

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
