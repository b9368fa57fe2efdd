package producer

import (
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/internal/record"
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
	rec.Key, rec.Value, rec.Headers = msg.Key, msg.Value, msg.Headers
	if msg.Time.IsZero() {
		rec.Timestamp = p.clock.millis()
	} else {
		rec.Timestamp = msg.Time.UnixMilli()
	}
	if rec.Timestamp < 0 {
		return 0, fmt.Errorf("its Time, %v, is before 1970: %w", msg.Time, kafka.InvalidTimestamp)
	}
	if id, found := header.Last(msg.Headers, header.ID); found && len(id) == 0 {
		return 0, errors.New("its id, the " + header.ID + " header, is empty")
	}
	if size = rec.Measure(); record.HeaderSize+size > p.config.MaxBatchBytes {
		return 0, fmt.Errorf("it takes %d bytes and Config.MaxBatchBytes is %d: %w", record.HeaderSize+size, p.config.MaxBatchBytes, kafka.MessageSizeTooLarge)
	}
	return size, nil
}
