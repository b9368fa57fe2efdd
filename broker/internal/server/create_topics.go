package server

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
)

// defaultCreateTimeout serves clients that state none.
const defaultCreateTimeout = 10 * time.Second

func (s *Server) createTopics(from caller, req *kmsg.CreateTopicsRequest) reply {
	return func() kmsg.Response {
		if !s.informed(s.Quorum.View()) {
			return nil
		}
		timeout := millis(req.TimeoutMillis)
		if timeout <= 0 {
			timeout = defaultCreateTimeout
		}
		ctx, cancel := context.WithTimeout(from, timeout)
		defer cancel()
		resp := req.ResponseKind().(*kmsg.CreateTopicsResponse)
		for _, want := range req.Topics {
			answer := kmsg.NewCreateTopicsResponseTopic()
			err := s.createTopic(ctx, want, req.ValidateOnly, &answer)
			answer.Topic, answer.ErrorCode, answer.ErrorMessage = want.Topic, code(err), message(err)
			resp.Topics = append(resp.Topics, answer)
		}
		return resp
	}
}

func (s *Server) createTopic(ctx context.Context, want kmsg.CreateTopicsRequestTopic, validateOnly bool, answer *kmsg.CreateTopicsResponseTopic) error {
	c, err := topicCommand(want)
	if err != nil {
		return err
	}
	replicas, err := s.Quorum.View().CheckTopic(c)
	if err == nil && !validateOnly {
		err = s.Quorum.Propose(ctx, controller.Command{CreateTopic: c})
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
	case want.Topic == controller.OffsetsTopic:
		return nil, fmt.Errorf("%s belongs to the broker: %w", want.Topic, kafka.InvalidTopic)
	case len(want.ReplicaAssignment) > 0:
		return nil, fmt.Errorf("the broker places replicas itself; give a number of partitions: %w", kafka.InvalidReplicaAssignment)
	case want.ReplicationFactor == 0:
		return nil, kafka.InvalidReplicationFactor
	}
	for _, setting := range want.Configs {
		if setting.Value != nil && !configure(c, setting.Name, *setting.Value) {
			return nil, fmt.Errorf("cannot set %.100q to %.100q; topics take min.insync.replicas and unclean.leader.election.enable, and keep their records for ever: %w",
				setting.Name, *setting.Value, kafka.InvalidConfiguration)
		}
	}
	return c, nil
}

// configure accepts only what the broker will really do.
func configure(c *controller.CreateTopic, name, value string) (ok bool) {
	var err error
	switch name {
	case "min.insync.replicas":
		c.MinISR, err = strconv.Atoi(value)
		return err == nil && c.MinISR > 0
	case "unclean.leader.election.enable":
		c.Unclean, err = strconv.ParseBool(value)
		return err == nil
	case "retention.ms", "retention.bytes":
		return value == "-1"
	case "cleanup.policy":
		return value == "delete"
	}
	return false
}
