package server

import (
	"context"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/broker/internal/txn"
	"github.com/onceward/onceward/internal/record"
)

// writeTxnMarkers lets an operator abort a transaction that is stuck. Coordinators do not use it.
func (s *Server) writeTxnMarkers(from caller, req *kmsg.WriteTxnMarkersRequest) reply {
	return func() kmsg.Response {
		resp, find := req.ResponseKind().(*kmsg.WriteTxnMarkersResponse), s.lookup(from)
		for _, m := range req.Markers {
			marker := kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID}
			for _, topic := range m.Topics {
				answer := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic}
				for _, index := range topic.Partitions {
					answer.Partitions = append(answer.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{
						Partition: index, ErrorCode: code(find.abortIn(topic.Topic, index, m)),
					})
				}
				marker.Topics = append(marker.Topics, answer)
			}
			resp.Markers = append(resp.Markers, marker)
		}
		return resp
	}
}

// abortIn leaves a transaction to its coordinator if that still has it open. Aborted in
// one partition alone, as Kafka would have it, it could go on to commit in the others.
func (l *lookup) abortIn(topic string, index int32, m kmsg.WriteTxnMarkersRequestMarker) error {
	p, err := l.partition(topic, byName, index)
	if err != nil {
		return err
	}
	standing, terms, err := p.Standing(m.ProducerID)
	switch {
	case err != nil:
		return err
	case m.Committed, topic == controller.TransactionsTopic:
		return kafka.ClusterAuthorizationFailed
	case m.ProducerID < 0, m.ProducerEpoch < standing.Epoch:
		return kafka.InvalidProducerEpoch
	case m.CoordinatorEpoch < standing.CoordinatorEpoch:
		return kafka.TransactionCoordinatorFenced
	case !standing.Open:
		return nil
	}
	ctx, cancel := context.WithTimeout(l.ctx, defaultAdminTimeout)
	defer cancel()
	if err := l.fenceEverywhere(ctx, m.ProducerID); err != nil {
		return err
	}
	if now, _, err := p.Standing(m.ProducerID); err != nil || now.Marker != standing.Marker {
		return err
	}
	// The epochs are the log's, since higher ones would shut out the markers that are yet to come.
	receipt, err := p.Append(record.Marker{CoordinatorEpoch: standing.CoordinatorEpoch}.Batch(m.ProducerID, standing.Epoch, time.Now().UnixMilli()), terms)
	if err != nil {
		return err
	}
	return receipt.Wait(ctx)
}

// fenceEverywhere has the producer's coordinator, if there is one, abort its open transaction.
// Each must answer, as one that is away may have decided to commit.
func (l *lookup) fenceEverywhere(ctx context.Context, producerID int64) error {
	for i, shard := range l.view.Topics[controller.TransactionsTopic].Partitions {
		var err error
		switch in := (txn.Search{ProducerID: producerID, Shard: i}); shard.Leader {
		case controller.NoLeader:
			err = kafka.LeaderNotAvailable
		case l.Self:
			err = l.Transactions.Abort(ctx, in)
		default:
			_, err = peer.Call(ctx, l.Peers, shard.Leader, peer.AbortKey, in)
		}
		if errors.Is(err, kafka.ConcurrentTransactions) || errors.Is(err, kafka.GroupLoadInProgress) {
			return err
		} else if err != nil {
			return kafka.GroupCoordinatorNotAvailable
		}
	}
	return nil
}
