package server

import (
	"fmt"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
)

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
