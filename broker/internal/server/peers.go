package server

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/broker/internal/txn"
)

// fromPeer serves the requests that are not Kafka's.
func (s *Server) fromPeer(from caller, req *peer.Blob) reply {
	resp := &peer.Blob{Kind: req.Kind}
	var err error
	switch req.Kind {
	case peer.OriginKey:
		return answer(req, s.origin)
	case peer.EnrollKey:
		return answer(req, func(e txn.Enrolment) ([]byte, error) { return nil, s.Transactions.Enroll(from, e) })
	case peer.MarkKey:
		return answer(req, func(m marking) ([]byte, error) { return nil, s.markHere(from, m) })
	case peer.AbortKey:
		return answer(req, func(in txn.Search) ([]byte, error) { return nil, s.Transactions.Abort(from, in) })
	case peer.CopyKey:
		return answer(req, s.Replicas.Copy)
	case peer.GiveBackKey:
		return answer(req, func(terms []controller.Term) ([]byte, error) { return nil, s.GiveBack(from, terms) })
	case peer.QuorumKey:
		return answer(req, func(struct{}) ([]byte, error) { return s.ownQuorumStatus(from) })
	case peer.RaftKey:
		err = s.Quorum.Receive(req.Body)
	case peer.RaftLogKey:
		resp.Body, err = s.Quorum.Export()
	default:
		return hangUp
	}
	if err != nil {
		s.Logger.Warn("refused a peer's request", "error", err)
		return hangUp
	}
	return ready(resp)
}

func answer[Args any](req *peer.Blob, serve func(Args) ([]byte, error)) reply {
	return func() kmsg.Response {
		var args Args
		if json.Unmarshal(req.Body, &args) != nil {
			return nil
		}
		body, err := serve(args)
		return peer.Answer(req.Kind, code(err), body)
	}
}

func (s *Server) origin(of controller.Term) ([]byte, error) {
	p := s.Replicas.Partition(of.Partition)
	if p == nil {
		return nil, kafka.NotLeaderForPartition
	}
	return p.Origin(of.LeaderEpoch)
}

// enroll asks a transaction's coordinator, wherever that is. If it cannot be
// reached, the error is one on which a client repeats its write.
func (s *Server) enroll(ctx context.Context, e txn.Enrolment, retriable kafka.Error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, s.Quorum.SessionTimeout)
	defer cancel()
	topic := s.Quorum.View().Topics[controller.TransactionsTopic]
	if topic == nil {
		return retriable
	}
	switch node := topic.Partitions[controller.ShardOf(e.ID)].Leader; node {
	case controller.NoLeader:
		return retriable
	case s.Self:
		err = s.Transactions.Enroll(ctx, e)
	default:
		_, err = peer.Call(ctx, s.Peers, node, peer.EnrollKey, e)
	}
	switch {
	case errors.Is(err, kafka.ProducerFenced): // which these requests have no code for
		return kafka.InvalidProducerEpoch
	case err == nil, errors.Is(err, kafka.InvalidProducerEpoch), errors.Is(err, kafka.InvalidProducerIDMapping),
		errors.Is(err, kafka.InvalidTransactionState), errors.Is(err, kafka.InvalidRequest):
		return err
	}
	return retriable
}
