package server

import (
	"maps"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/internal/cluster"
)

// metadata never creates a topic, so that a misspelt name is an error.
func (s *Server) metadata(from caller, req *kmsg.MetadataRequest) reply {
	return func() kmsg.Response {
		resp, find := req.ResponseKind().(*kmsg.MetadataResponse), s.lookup(from)
		if !s.informed(find.view) {
			return nil
		}
		if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
			find.catchUp()
			for _, t := range find.view.SortedTopics() {
				resp.Topics = append(resp.Topics, describeTopic(find.view.Image, t))
			}
		}
		resp.Topics = append(resp.Topics, find.describe(req.Topics)...)

		resp.ClusterID, resp.ControllerID = &find.view.ClusterID, s.Self // any node takes what is meant for the controller
		if find.view.Live(find.view.Controller) {
			resp.ControllerID = find.view.Controller
		}
		for _, node := range slices.Sorted(maps.Keys(s.Addrs)) {
			if addr := s.Addrs[node]; find.view.Live(node) || node == s.Self {
				resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: node, Host: addr.Addr().String(), Port: int32(addr.Port())})
			}
		}
		return resp
	}
}

func (l *lookup) describe(topics []kmsg.MetadataRequestTopic) (answers []kmsg.MetadataResponseTopic) {
	seen := map[controller.TopicID]bool{}
	for _, want := range topics {
		name := text(want.Topic)
		var t *controller.Topic
		var err error
		if want.TopicID == byName {
			err = cluster.CheckTopicName(name)
		}
		if err == nil {
			t, err = l.topic(name, want.TopicID)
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

func describeTopic(image *controller.Image, t *controller.Topic) kmsg.MetadataResponseTopic {
	answer := kmsg.NewMetadataResponseTopic()
	answer.Topic, answer.TopicID, answer.IsInternal = &t.Name, t.ID, controller.Internal(t.Name)
	for i, p := range t.Partitions {
		part := kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR,
			OfflineReplicas: slices.DeleteFunc(slices.Clone(p.Replicas), image.Live),
		}
		if p.Leader == controller.NoLeader {
			part.ErrorCode = code(kafka.LeaderNotAvailable)
		}
		answer.Partitions = append(answer.Partitions, part)
	}
	return answer
}
