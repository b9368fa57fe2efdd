package server

import (
	"math/rand/v2"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/txn"
)

// initProducerID always gives a new id outside transactions, as Kafka does. It
// is 63 random bits: a counter would go back with a restored backup, and a new
// producer's first batch would then pass for an old one's duplicate.
func (s *Server) initProducerID(from caller, req *kmsg.InitProducerIDRequest) reply {
	if (req.ProducerID == -1) != (req.ProducerEpoch == -1) {
		return ready(&kmsg.InitProducerIDResponse{Version: req.Version, ErrorCode: code(kafka.InvalidRequest), ProducerID: -1, ProducerEpoch: -1})
	}
	if req.TransactionalID == nil {
		return ready(&kmsg.InitProducerIDResponse{Version: req.Version, ProducerID: rand.Int64()})
	}
	return func() kmsg.Response {
		p, err := s.Transactions.Init(from, *req.TransactionalID, txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, millis(req.TransactionTimeoutMillis))
		return &kmsg.InitProducerIDResponse{Version: req.Version, ErrorCode: txnCode(err, req.Version, fencedInit), ProducerID: p.ID, ProducerEpoch: p.Epoch}
	}
}
