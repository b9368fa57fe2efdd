package server

import (
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
)

type alteration = kmsg.IncrementalAlterConfigsRequestResource

// alterConfigs replaces all of a topic's settings.
func (s *Server) alterConfigs(from caller, req *kmsg.AlterConfigsRequest) reply {
	wants := make([]alteration, len(req.Resources))
	for i, r := range req.Resources {
		wants[i] = alteration{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
		for _, c := range r.Configs {
			wants[i].Configs = append(wants[i].Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: c.Name, Value: c.Value})
		}
	}
	return s.admin(from, 0, func(find *lookup) kmsg.Response {
		resp := req.ResponseKind().(*kmsg.AlterConfigsResponse)
		for _, answer := range find.alterAll(wants, true, req.ValidateOnly) {
			resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource(answer))
		}
		return resp
	})
}

func (s *Server) incrementalAlterConfigs(from caller, req *kmsg.IncrementalAlterConfigsRequest) reply {
	return s.admin(from, 0, func(find *lookup) kmsg.Response {
		resp := req.ResponseKind().(*kmsg.IncrementalAlterConfigsResponse)
		resp.Resources = find.alterAll(req.Resources, false, req.ValidateOnly)
		return resp
	})
}

func (l *lookup) alterAll(wants []alteration, reset, validateOnly bool) (answers []kmsg.IncrementalAlterConfigsResponseResource) {
	for want, err := range each(wants, func(a alteration) string { return fmt.Sprint(a.ResourceType, " ", a.ResourceName) }) {
		if err == nil {
			err = l.alter(want, reset, validateOnly)
		}
		answers = append(answers, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: want.ResourceType, ResourceName: want.ResourceName, ErrorCode: code(err), ErrorMessage: message(err),
		})
	}
	return answers
}

func (l *lookup) alter(want alteration, reset, validateOnly bool) error {
	c := &controller.Configure{ID: rand.Text(), Reset: reset}
	for change, err := range each(want.Configs, func(c kmsg.IncrementalAlterConfigsRequestResourceConfig) string { return c.Name }) {
		if err == nil && change.Value == nil && change.Op != kmsg.IncrementalAlterConfigOpDelete {
			err = kafka.InvalidRequest
		}
		if err != nil {
			return fmt.Errorf("%.100q must be given once, and with a value: %w", change.Name, err)
		}
		c.Changes = append(c.Changes, controller.Change{Op: change.Op, Name: change.Name, Value: text(change.Value)})
	}
	if want.ResourceType != kmsg.ConfigResourceTypeTopic {
		return fmt.Errorf("only a topic's settings can change while the broker runs: %w", kafka.InvalidRequest)
	}
	if want.ResourceName == "" {
		return fmt.Errorf("topics have no defaults that could be changed: %w", kafka.InvalidRequest)
	}
	t, err := l.namedTopic(want.ResourceName)
	if err != nil {
		// As in Kafka, a bad change counts for more than a missing topic.
		if _, bad := c.Apply(nil); bad != nil && errors.Is(err, kafka.UnknownTopicOrPartition) {
			return bad
		}
		return err
	}
	c.Topic = t.ID
	if _, err := l.view.CheckSettings(c); err != nil || validateOnly {
		return err
	}
	return l.Quorum.Propose(l.ctx, controller.Command{Configure: c})
}
