package server

import (
	"context"
	"errors"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/group"
	"github.com/onceward/onceward/broker/internal/statelog"
	"github.com/onceward/onceward/broker/internal/txn"
)

// abortableCommit is the first version of TxnOffsetCommit that knows TRANSACTION_ABORTABLE (KIP-890).
const abortableCommit = 4

func (s *Server) offsetCommit(from caller, req *kmsg.OffsetCommitRequest) reply {
	resp := req.ResponseKind().(*kmsg.OffsetCommitResponse)
	var commits []group.Commit
	find := s.lookup(from)
	resp.Topics, commits = find.checkCommits(req.Topics)
	if !anyForCoordinator(resp.Topics) {
		return ready(resp)
	}
	wait := s.Groups.Commit(req.Group, identity(req.MemberID, req.InstanceID, req.Generation), nil, commits)
	return func() kmsg.Response {
		settleCommits(resp.Topics, find.confirmCommits(commits, wait))
		return resp
	}
}

// checkCommits returns the offsets to store, and answers that have the errors of the others.
func (l *lookup) checkCommits(topics []kmsg.OffsetCommitRequestTopic) (answers []kmsg.OffsetCommitResponseTopic, commits []group.Commit) {
	for _, topic := range topics {
		answer := kmsg.OffsetCommitResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			id, err := l.partitionID(topic.Topic, byName, p.Partition)
			offset := group.Offset{Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: text(p.Metadata), TopicID: id.Topic}
			switch {
			case err != nil && l.tried && !l.sure:
				err = kafka.GroupCoordinatorNotAvailable
			case err != nil:
			case len(offset.Metadata) > group.MaxMetadata:
				err = kafka.OffsetMetadataTooLarge
			default:
				commits = append(commits, group.Commit{TopicPartition: group.TopicPartition{Topic: topic.Topic, Partition: p.Partition}, Offset: offset})
			}
			answer.Partitions = append(answer.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code(err)})
		}
		answers = append(answers, answer)
	}
	return answers, commits
}

// confirmCommits waits for offsets to replicate, and meanwhile checks that they are not for
// a topic that had already given its name to another. They would be hidden, so the client must send them again.
func (l *lookup) confirmCommits(commits []group.Commit, wait func(context.Context) error) error {
	if len(commits) > 0 && !l.sure {
		l.catchUp()
	}
	switch err := wait(l.ctx); {
	case err != nil || len(commits) == 0:
		return err
	case !l.sure:
		return kafka.GroupCoordinatorNotAvailable
	case slices.ContainsFunc(commits, func(c group.Commit) bool { return l.view.Deleted(c.Offset.TopicID) }):
		return kafka.GroupLoadInProgress
	}
	return nil
}

// forCoordinator tells whether Kafka would pass the partition on to the group's coordinator.
func forCoordinator(p kmsg.OffsetCommitResponseTopicPartition) bool {
	return p.ErrorCode == 0 || p.ErrorCode == code(kafka.OffsetMetadataTooLarge)
}

func anyForCoordinator(answers []kmsg.OffsetCommitResponseTopic) bool {
	return slices.ContainsFunc(answers, func(t kmsg.OffsetCommitResponseTopic) bool { return slices.ContainsFunc(t.Partitions, forCoordinator) })
}

func settleCommits(answers []kmsg.OffsetCommitResponseTopic, outcome error) {
	for _, topic := range answers {
		for i, p := range topic.Partitions {
			if outcome != nil && forCoordinator(p) {
				topic.Partitions[i].ErrorCode = code(outcome)
			}
		}
	}
}

func (s *Server) txnOffsetCommit(from caller, req *kmsg.TxnOffsetCommitRequest) reply {
	topics := make([]kmsg.OffsetCommitRequestTopic, len(req.Topics))
	for i, topic := range req.Topics {
		topics[i].Topic = topic.Topic
		for _, p := range topic.Partitions {
			topics[i].Partitions = append(topics[i].Partitions, kmsg.OffsetCommitRequestTopicPartition{
				Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: p.Metadata,
			})
		}
	}
	return func() kmsg.Response {
		find := s.lookup(from)
		answers, commits := find.checkCommits(topics)
		if anyForCoordinator(answers) {
			settleCommits(answers, find.commitInTransaction(req, commits))
		}
		resp := req.ResponseKind().(*kmsg.TxnOffsetCommitResponse)
		for _, topic := range answers {
			answer := kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic}
			for _, p := range topic.Partitions {
				answer.Partitions = append(answer.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition(p))
			}
			resp.Topics = append(resp.Topics, answer)
		}
		return resp
	}
}

func (l *lookup) commitInTransaction(req *kmsg.TxnOffsetCommitRequest, commits []group.Commit) error {
	writer, err := l.enrollGroup(req)
	if errors.Is(err, kafka.InvalidTransactionState) && req.Version >= abortableCommit {
		return errAbortable
	} else if err != nil {
		return err
	}
	return l.confirmCommits(commits, l.Groups.Commit(req.Group, identity(req.MemberID, req.InstanceID, req.Generation), writer, commits))
}

func (l *lookup) enrollGroup(req *kmsg.TxnOffsetCommitRequest) (*statelog.Writer, error) {
	id, err := l.partitionID(controller.OffsetsTopic, byName, controller.ShardOf(req.Group))
	p := l.Replicas.Partition(id)
	if err != nil || p == nil {
		return nil, kafka.NotCoordinatorForGroup
	}
	standing, terms, err := p.Standing(req.ProducerID)
	if err != nil {
		return nil, kafka.NotCoordinatorForGroup
	} else if req.ProducerEpoch < standing.Epoch {
		return nil, kafka.InvalidProducerEpoch
	}
	writer := &statelog.Writer{ProducerID: req.ProducerID, Epoch: req.ProducerEpoch, Terms: terms}
	if standing.Open && standing.Epoch == req.ProducerEpoch {
		return writer, nil
	}
	return writer, l.enroll(l.ctx, txn.Enrolment{
		ID: req.TransactionalID, Producer: txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch},
		Partitions: []controller.PartitionID{id}, Mode: writeMode(req.Version, implicitCommit),
	}, kafka.GroupLoadInProgress)
}
