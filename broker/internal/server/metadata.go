package server

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
)

const (
	// firstWithChoice is the version from which a client says whether it wants
	// missing topics created. Older ones always do.
	firstWithChoice = 4
	// firstWithIDs is the version from which topics may be asked for by id. Two older ones have the field.
	firstWithIDs = 12
	// topicOperations are all that there are on a topic, since whoever is admitted may do anything.
	topicOperations = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationWrite | 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationDelete |
		1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationDescribe | 1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs
	// maxAutoCreated is for one request. Further topics are left to its repeat.
	maxAutoCreated = 64
)

func (s *Server) metadata(from caller, req *kmsg.MetadataRequest) reply {
	return func() kmsg.Response {
		resp, find := req.ResponseKind().(*kmsg.MetadataResponse), s.lookup(from)
		if !s.informed(find.view) {
			return nil
		}
		if req.Version < firstWithIDs && slices.ContainsFunc(req.Topics, func(t kmsg.MetadataRequestTopic) bool { return t.TopicID != byName }) {
			for _, want := range req.Topics {
				resp.Topics = append(resp.Topics, kmsg.MetadataResponseTopic{Topic: new(text(want.Topic)), TopicID: want.TopicID, ErrorCode: code(kafka.InvalidRequest)})
			}
			return resp
		}
		if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
			find.catchUp()
			for _, t := range find.view.SortedTopics() {
				resp.Topics = append(resp.Topics, describeTopic(find.view.Image, t))
			}
		}
		resp.Topics = append(resp.Topics, find.describe(req.Topics, req.AllowAutoTopicCreation || req.Version < firstWithChoice)...)
		for i := 0; req.IncludeTopicAuthorizedOperations && i < len(resp.Topics); i++ {
			resp.Topics[i].AuthorizedOperations = topicOperations
		}
		if req.IncludeClusterAuthorizedOperations {
			resp.AuthorizedOperations = clusterOperations
		}

		resp.ClusterID, resp.ControllerID = &find.view.ClusterID, s.controllerFor(find.view)
		for _, node := range slices.Sorted(maps.Keys(find.view.Brokers)) {
			if b := find.view.Brokers[node]; find.view.Live(node) || node == s.Self {
				resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: node, Host: b.Host, Port: b.Port})
			}
		}
		return resp
	}
}

// autoCreate returns the topic's error. As in Kafka, only the client's next request finds it.
func (l *lookup) autoCreate(name string) error {
	c := &controller.CreateTopic{Name: name, ID: l.view.NewTopicID(), Partitions: defaultPartitions}
	if _, _, err := l.view.CheckTopic(c); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(l.ctx, l.Quorum.SessionTimeout)
	defer cancel()
	_ = l.Quorum.Propose(ctx, controller.Command{CreateTopic: c}) // another client may have been first
	l.sure = ctx.Err() == nil
	return kafka.UnknownTopicOrPartition
}

func (l *lookup) describe(topics []kmsg.MetadataRequestTopic, create bool) (answers []kmsg.MetadataResponseTopic) {
	seen, created := map[controller.TopicID]bool{}, 0
	for _, want := range distinct(topics, func(t kmsg.MetadataRequestTopic) string { return string(t.TopicID[:]) + text(t.Topic) }) {
		var t *controller.Topic
		var err error
		if want.TopicID != byName {
			t, err = l.topic("", want.TopicID)
		} else if t, err = l.namedTopic(text(want.Topic)); create && created < maxAutoCreated && errors.Is(err, kafka.UnknownTopicOrPartition) {
			err = l.autoCreate(text(want.Topic))
			created++
		}
		if err != nil {
			answer := kmsg.NewMetadataResponseTopic()
			answer.Topic, answer.TopicID, answer.ErrorCode = want.Topic, want.TopicID, code(err)
			answers = append(answers, answer)
		} else if !seen[t.ID] {
			seen[t.ID], answers = true, append(answers, describeTopic(l.view.Image, t))
		}
	}
	return answers
}

func offline(image *controller.Image, p controller.Partition) []int32 {
	return slices.DeleteFunc(slices.Clone(p.Replicas), image.Live)
}

func describeTopic(image *controller.Image, t *controller.Topic) kmsg.MetadataResponseTopic {
	answer := kmsg.NewMetadataResponseTopic()
	answer.Topic, answer.TopicID, answer.IsInternal = &t.Name, t.ID, controller.Internal(t.Name)
	for i, p := range t.Partitions {
		part := kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR,
			OfflineReplicas: offline(image, p),
		}
		if p.Leader == controller.NoLeader {
			part.ErrorCode = code(kafka.LeaderNotAvailable)
		}
		answer.Partitions = append(answer.Partitions, part)
	}
	return answer
}
