package server

import (
	"cmp"
	"errors"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/txn"
)

// The first versions that know PRODUCER_FENCED (KIP-588), and that leave
// enrolment to the broker and bump the epoch at each end (KIP-890).
const (
	fencedInit, fencedOthers                    = 4, 2
	implicitProduce, implicitCommit, bumpingEnd = 12, 5, 5
)

func writeMode(version, firstImplicit int16) txn.Mode {
	if version < firstImplicit {
		return txn.Verify
	}
	return txn.Implicit
}

func txnCode(err error, version, knowsFenced int16) int16 {
	if errors.Is(err, kafka.ProducerFenced) && version < knowsFenced {
		err = kafka.InvalidProducerEpoch
	}
	return code(err)
}

// addPartitionsToTxn adds all of the partitions or none.
func (s *Server) addPartitionsToTxn(from caller, req *kmsg.AddPartitionsToTxnRequest) reply {
	return func() kmsg.Response {
		resp, find := req.ResponseKind().(*kmsg.AddPartitionsToTxnResponse), s.lookup(from)
		e := txn.Enrolment{ID: req.TransactionalID, Producer: txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}}
		var outcome error
		for _, topic := range req.Topics {
			answer := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic}
			for _, index := range topic.Partitions {
				id, err := find.partitionID(topic.Topic, byName, index)
				if controller.Internal(topic.Topic) {
					err = kafka.TopicAuthorizationFailed
				} else if errors.Is(err, kafka.LeaderNotAvailable) {
					err = kafka.GroupCoordinatorNotAvailable
				}
				if e.Partitions = append(e.Partitions, id); err != nil {
					outcome = errNotAttempted
				}
				answer.Partitions = append(answer.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: index, ErrorCode: code(err)})
			}
			resp.Topics = append(resp.Topics, answer)
		}
		if outcome == nil {
			outcome = s.Transactions.Enroll(from, e)
		}
		for _, topic := range resp.Topics {
			for i := range topic.Partitions {
				topic.Partitions[i].ErrorCode = cmp.Or(topic.Partitions[i].ErrorCode, txnCode(outcome, req.Version, fencedOthers))
			}
		}
		return resp
	}
}

func (s *Server) addOffsetsToTxn(from caller, req *kmsg.AddOffsetsToTxnRequest) reply {
	return func() kmsg.Response {
		id, err := s.lookup(from).partitionID(controller.OffsetsTopic, byName, controller.ShardOf(req.Group))
		if err != nil {
			err = kafka.GroupCoordinatorNotAvailable
		} else {
			err = s.Transactions.Enroll(from, txn.Enrolment{
				ID: req.TransactionalID, Producer: txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, Partitions: []controller.PartitionID{id},
			})
		}
		return &kmsg.AddOffsetsToTxnResponse{Version: req.Version, ErrorCode: txnCode(err, req.Version, fencedOthers)}
	}
}

func (s *Server) endTxn(from caller, req *kmsg.EndTxnRequest) reply {
	return func() kmsg.Response {
		next, err := s.Transactions.End(from, req.TransactionalID, txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, req.Commit, req.Version >= bumpingEnd)
		return &kmsg.EndTxnResponse{Version: req.Version, ErrorCode: txnCode(err, req.Version, fencedOthers), ProducerID: next.ID, ProducerEpoch: next.Epoch}
	}
}
