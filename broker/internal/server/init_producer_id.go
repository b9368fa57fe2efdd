package server

import (
	"math/rand/v2"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// initProducerID always gives a new id, as Kafka does outside transactions. It
// is 63 random bits: a counter would go back with a restored backup, and a new
// producer's first batch would then pass for an old one's duplicate.
func initProducerID(req *kmsg.InitProducerIDRequest) reply {
	resp := &kmsg.InitProducerIDResponse{Version: req.Version, ProducerID: rand.Int64()}
	if req.TransactionalID != nil {
		resp.ErrorCode, resp.ProducerID, resp.ProducerEpoch = code(kafka.InvalidRequest), -1, -1
	}
	return ready(resp)
}
