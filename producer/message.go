package producer

import (
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/producer/internal/sendable"
)

// WithID returns msg with id as its only idempotency-key header, and leaves
// the headers of the original alone. The id names the event, as in
// "order-7/placed", and must be the same whenever that event is sent again. A
// message with an empty id is refused when it is sent.
func WithID(msg kafka.Message, id string) kafka.Message {
	headers := make([]kafka.Header, 0, len(msg.Headers)+1)
	for _, h := range msg.Headers {
		if h.Key != header.ID {
			headers = append(headers, h)
		}
	}
	headers = append(headers, kafka.Header{Key: header.ID, Value: []byte(id)})
	msg.Headers = headers
	return msg
}

// toRecord fills rec from msg and returns its size as the first of a batch,
// or says why msg cannot be sent.
func (p *Producer) toRecord(msg *kafka.Message, rec *record.Measured) (size int, err error) {
	return sendable.Fill(rec, msg, p.clock.millis, sendable.Limit{Name: "Config.MaxBatchBytes", Bytes: p.config.MaxBatchBytes})
}
