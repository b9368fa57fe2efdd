package server

import (
	"fmt"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
)

const (
	// unset leaves the number of partitions or replicas to the broker.
	unset             = -1
	defaultPartitions = 1
)

func (s *Server) createTopics(from caller, req *kmsg.CreateTopicsRequest) reply {
	return s.admin(from, req.TimeoutMillis, func(find *lookup) kmsg.Response {
		resp := req.ResponseKind().(*kmsg.CreateTopicsResponse)
		for want, err := range once(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic }) {
			answer := kmsg.NewCreateTopicsResponseTopic()
			if err == nil {
				err = find.createTopic(want, req.ValidateOnly, &answer)
			}
			answer.Topic, answer.ErrorCode, answer.ErrorMessage = want.Topic, code(err), message(err)
			resp.Topics = append(resp.Topics, answer)
		}
		return resp
	})
}

func (l *lookup) createTopic(want kmsg.CreateTopicsRequestTopic, validateOnly bool, answer *kmsg.CreateTopicsResponseTopic) error {
	view := l.Quorum.View()
	if err := view.CheckNewName(want.Topic); err != nil {
		return err
	}
	c, err := topicCommand(want, view.NewTopicID())
	if err != nil {
		return err
	}
	t, replicas, err := view.CheckTopic(c)
	if err == nil && !validateOnly {
		err = l.Quorum.Propose(l.ctx, controller.Command{CreateTopic: c})
	}
	if err != nil {
		return err
	}
	answer.TopicID, answer.NumPartitions, answer.ReplicationFactor = c.ID, int32(c.Partitions), int16(replicas)
	for _, config := range l.topicConfigs(t) {
		answer.Configs = append(answer.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: config.Name, Value: config.Value, Source: int8(config.Source)})
	}
	return nil
}

func topicCommand(want kmsg.CreateTopicsRequestTopic, id controller.TopicID) (c *controller.CreateTopic, err error) {
	c = &controller.CreateTopic{Name: want.Topic, ID: id, Partitions: defaultPartitions}
	given := map[string]string{}
	for _, setting := range want.Configs {
		if setting.Value == nil {
			return nil, fmt.Errorf("%.100q has no value: %w", setting.Name, kafka.InvalidConfiguration)
		}
		given[setting.Name] = *setting.Value
	}
	if c.Settings, err = controller.NewSettings(given); err != nil {
		return nil, err
	}
	if len(want.ReplicaAssignment) > 0 {
		return c, assign(c, want)
	}
	if want.ReplicationFactor == 0 || want.ReplicationFactor < unset {
		return nil, fmt.Errorf("%d replicas were asked for: %w", want.ReplicationFactor, kafka.InvalidReplicationFactor)
	}
	if c.Replicas = max(0, int(want.ReplicationFactor)); want.NumPartitions != unset {
		c.Partitions = int(want.NumPartitions)
	}
	return c, nil
}

func assign(c *controller.CreateTopic, want kmsg.CreateTopicsRequestTopic) error {
	if want.NumPartitions != unset || want.ReplicationFactor != unset {
		return fmt.Errorf("with an assignment, the numbers of partitions and replicas must be -1: %w", kafka.InvalidRequest)
	}
	c.Partitions = len(want.ReplicaAssignment)
	c.Assignment = make([][]int32, c.Partitions)
	for _, p := range want.ReplicaAssignment {
		if p.Partition < 0 || int(p.Partition) >= c.Partitions {
			return fmt.Errorf("the partitions must be numbered 0 to %d, and one is %d: %w", c.Partitions-1, p.Partition, kafka.InvalidReplicaAssignment)
		}
		c.Assignment[p.Partition] = p.Replicas // a number that is given twice leaves another without replicas
	}
	return nil
}
