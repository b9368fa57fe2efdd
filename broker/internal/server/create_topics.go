package server

import (
	"fmt"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
)

func (s *Server) createTopics(from caller, req *kmsg.CreateTopicsRequest) reply {
	return s.admin(from, req.TimeoutMillis, func(find *lookup) kmsg.Response {
		resp := req.ResponseKind().(*kmsg.CreateTopicsResponse)
		for _, want := range req.Topics {
			answer := kmsg.NewCreateTopicsResponseTopic()
			err := find.createTopic(want, req.ValidateOnly, &answer)
			answer.Topic, answer.ErrorCode, answer.ErrorMessage = want.Topic, code(err), message(err)
			resp.Topics = append(resp.Topics, answer)
		}
		return resp
	})
}

func (l *lookup) createTopic(want kmsg.CreateTopicsRequestTopic, validateOnly bool, answer *kmsg.CreateTopicsResponseTopic) error {
	c, err := topicCommand(want)
	if err != nil {
		return err
	}
	replicas, err := l.Quorum.View().CheckTopic(c)
	if err == nil && !validateOnly {
		err = l.Quorum.Propose(l.ctx, controller.Command{CreateTopic: c})
	}
	if err == nil {
		answer.TopicID, answer.NumPartitions, answer.ReplicationFactor = c.ID, int32(c.Partitions), int16(replicas)
	}
	return err
}

func topicCommand(want kmsg.CreateTopicsRequestTopic) (*controller.CreateTopic, error) {
	const unset = -1
	c := &controller.CreateTopic{Name: want.Topic, ID: controller.NewTopicID(), Partitions: 1}
	if want.NumPartitions != unset {
		c.Partitions = int(want.NumPartitions)
	}
	if want.ReplicationFactor != unset {
		c.Replicas = int(want.ReplicationFactor)
	}
	switch {
	case controller.Internal(want.Topic):
		return nil, fmt.Errorf("%s belongs to the broker: %w", want.Topic, kafka.InvalidTopic)
	case len(want.ReplicaAssignment) > 0:
		return nil, errPlacement
	case want.ReplicationFactor == 0:
		return nil, kafka.InvalidReplicationFactor
	}
	for _, setting := range want.Configs {
		if setting.Value == nil {
			continue
		}
		if err := c.Settings.Set(setting.Name, *setting.Value); err != nil {
			return nil, err
		}
	}
	return c, nil
}
