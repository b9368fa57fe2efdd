package server

import (
	"errors"
	"sync"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/peer"
)

const preferredElection, uncleanElection = 0, 1

// electLeaders takes a null list for all partitions that need an election. An
// unclean one needs no setting of the topic, and is never held for an internal topic.
func (s *Server) electLeaders(from caller, req *kmsg.ElectLeadersRequest) reply {
	return s.admin(from, req.TimeoutMillis, func(find *lookup) kmsg.Response {
		resp := req.ResponseKind().(*kmsg.ElectLeadersResponse)
		elect, wanted := &controller.Elect{Unclean: req.ElectionType == uncleanElection}, req.Topics
		if !elect.Unclean && req.ElectionType != preferredElection {
			resp.ErrorCode = code(kafka.InvalidRequest)
		}
		if wanted == nil {
			wanted = needElection(find.view.Image, elect.Unclean)
		}
		var pending []*kmsg.ElectLeadersResponseTopicPartition
		for _, topic := range wanted {
			answers := make([]kmsg.ElectLeadersResponseTopicPartition, len(topic.Partitions))
			for i, index := range topic.Partitions {
				term, err := find.termToEnd(topic.Topic, index, elect.Unclean)
				if resp.ErrorCode != 0 {
					err = kafka.InvalidRequest
				}
				if answers[i].Partition, answers[i].ErrorCode, answers[i].ErrorMessage = index, code(err), message(err); err == nil {
					elect.Partitions, pending = append(elect.Partitions, term), append(pending, &answers[i])
				}
			}
			resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: topic.Topic, Partitions: answers})
		}
		if len(pending) == 0 {
			return resp
		}
		failure := find.elect(elect)
		for i, answer := range pending {
			err := failure
			if err == nil {
				err = outcomeOf(s.Quorum.View().Image, elect.Partitions[i].Partition, elect.Unclean)
			}
			answer.ErrorCode, answer.ErrorMessage = code(err), message(err)
		}
		return resp
	})
}

// elect returns once the view shows the outcome. A partition that has a leader is
// passed on by that, which first lets the writes that it has taken replicate.
func (l *lookup) elect(c *controller.Elect) error {
	led := map[int32][]controller.Term{}
	for _, term := range c.Partitions {
		if t := l.view.TopicByID(term.Partition.Topic); t != nil {
			leader := t.Partitions[term.Partition.Index].Leader
			led[leader] = append(led[leader], term)
		}
	}
	var asked sync.WaitGroup
	for leader, terms := range led {
		asked.Go(func() { // whose failure shows in the outcome
			switch {
			case c.Unclean || leader == controller.NoLeader:
				_ = l.Quorum.Propose(l.ctx, controller.Command{Elect: &controller.Elect{Unclean: c.Unclean, Partitions: terms}})
			case leader == l.Self:
				_ = l.GiveBack(l.ctx, terms)
			default:
				_, _ = peer.Call(l.ctx, l.Peers, leader, peer.GiveBackKey, terms)
			}
		})
	}
	asked.Wait()
	return l.Quorum.CatchUp(l.ctx)
}

// outcomeOf returns nil if the partition has the leader that the election is to give it.
func outcomeOf(image *controller.Image, id controller.PartitionID, unclean bool) error {
	t := image.TopicByID(id.Topic)
	switch {
	case t == nil:
		return kafka.UnknownTopicOrPartition
	case unclean && t.Partitions[id.Index].Leader == controller.NoLeader:
		return kafka.EligibleLeadersNotAvailable
	case !unclean && t.Partitions[id.Index].Leader != t.Partitions[id.Index].Preferred():
		return kafka.PreferredLeaderNotAvailable
	}
	return nil
}

func needElection(image *controller.Image, unclean bool) (topics []kmsg.ElectLeadersRequestTopic) {
	for _, t := range image.SortedTopics() {
		topic := kmsg.ElectLeadersRequestTopic{Topic: t.Name}
		for i := range int32(len(t.Partitions)) {
			if outcomeOf(image, controller.PartitionID{Topic: t.ID, Index: i}, unclean) != nil {
				topic.Partitions = append(topic.Partitions, i)
			}
		}
		topics = append(topics, topic)
	}
	return topics
}

func (l *lookup) termToEnd(topic string, index int32, unclean bool) (controller.Term, error) {
	id, err := l.partitionID(topic, byName, index)
	if err != nil {
		return controller.Term{}, err
	}
	p := &l.view.TopicByID(id.Topic).Partitions[index]
	switch err := outcomeOf(l.view.Image, id, unclean); {
	case err == nil:
		return controller.Term{}, kafka.ElectionNotNeeded
	case errors.Is(err, kafka.PreferredLeaderNotAvailable) && !p.CanRestore():
		return controller.Term{}, err
	}
	return controller.Term{Partition: id, LeaderEpoch: p.LeaderEpoch}, nil
}
