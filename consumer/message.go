package consumer

import (
	"errors"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/consumer/internal/progress"
	"github.com/onceward/onceward/internal/handling"
	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/internal/record"
)

// ErrNoID means that a message has nothing by which a store could recognise it again.
var ErrNoID = errors.New("message has no id: send it with producer.WithID or an idempotency-key header, " +
	"or set consumer.Config.MessageID")

// Message is a record from a topic. Its bytes stay valid for as long as it is
// kept, and must not be changed.
type Message struct {
	kafka.Message

	id      string
	idErr   error
	attempt int

	// These are set for a message that comes from a Consumer.
	claim   *claim
	source  *source
	ticket  progress.Ticket
	epoch   int32
	trouble *trouble
}

// source is the log that a message was read from.
type source struct {
	partition group.Partition
	topicID   [16]byte
}

func (m *Message) fill(from *source, batch record.Batch, rec *record.Record, highWatermark int64, findID func(*Message) (string, error)) {
	m.Topic, m.Partition, m.Offset, m.HighWaterMark = from.partition.Topic, int(from.partition.Number), rec.Offset, highWatermark
	m.Key, m.Value, m.Headers = rec.Key, rec.Value, rec.Headers
	if rec.Timestamp >= 0 {
		m.Time = time.UnixMilli(rec.Timestamp)
	}
	m.source, m.epoch, m.attempt = from, batch.LeaderEpoch(), 1
	m.id, m.idErr = handling.ID(&m.Message, m, findID)
}

// NewMessage makes a Message that comes from no consumer, for a store that
// delivers it again or for a test of a handler. An empty id means none.
func NewMessage(m kafka.Message, id string, attempt int) *Message {
	return &Message{Message: m, id: id, attempt: attempt}
}

// ID returns what Config.MessageID found, by default the idempotency-key
// header. A dead letter keeps the id that it had. If it is empty, IDError says why.
func (m *Message) ID() string { return m.id }

// FirstTopic returns the topic within which ID is unique. That is Topic, except
// in a copy that Onceward made, such as a dead letter, where it is the topic to
// which the message was first sent.
func (m *Message) FirstTopic() string { return header.FirstTopicOf(&m.Message) }

// IDError returns nil if the message has an id, and else an error that wraps ErrNoID.
func (m *Message) IDError() error {
	if m.id != "" {
		return nil
	}
	return errors.Join(ErrNoID, m.idErr)
}

// Attempt is 1 on the first delivery and rises with each failure that counts.
// It starts again when the partition moves or the process restarts.
func (m *Message) Attempt() int { return m.attempt }

// size is what the message counts for in Config.WindowBytes.
func (m *Message) size() int {
	size := len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}
