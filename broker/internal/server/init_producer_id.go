package server

import (
	"context"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
)

// producerIDs is what is left of a block. A restart abandons it, so no id is used twice.
type producerIDs struct {
	turn      chan struct{}
	next, end int64
}

// initProducerID always gives a new id, as Kafka does outside transactions.
func (s *Server) initProducerID(from caller, req *kmsg.InitProducerIDRequest) reply {
	return func() kmsg.Response {
		resp := req.ResponseKind().(*kmsg.InitProducerIDResponse)
		resp.ProducerID, resp.ProducerEpoch = -1, -1
		if req.TransactionalID != nil {
			resp.ErrorCode = code(kafka.InvalidRequest)
		} else if !s.informed(s.Quorum.View()) {
			return nil
		} else if id, err := s.takeProducerID(from); err != nil {
			resp.ErrorCode = code(kafka.GroupLoadInProgress) // on which clients ask again
		} else {
			resp.ProducerID, resp.ProducerEpoch = id, 0
		}
		return resp
	}
}

func (s *Server) takeProducerID(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Quorum.SessionTimeout)
	defer cancel()
	ids := &s.producerIDs
	select {
	case ids.turn <- struct{}{}:
		defer func() { <-ids.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if ids.next == ids.end {
		result, err := s.Quorum.Propose(ctx, controller.Command{TakeProducerIDs: true})
		if err != nil {
			return 0, err
		}
		ids.next, ids.end = result.FirstProducerID, result.FirstProducerID+controller.ProducerIDBlock
	}
	ids.next++
	return ids.next - 1, nil
}
