package consumer

import (
	"errors"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer/internal/progress"
	"github.com/onceward/onceward/internal/header"
)

// ErrNoID means that a message has nothing by which a store could recognise it again.
// A store's Do, which takes no Message, returns dedup.ErrNoID instead.
var ErrNoID = errors.New("message has no id: send it with producer.WithID or an idempotency-key header, " +
	"or set consumer.Config.MessageID")

// Message is a record from a topic. Its bytes stay valid for as long as it is
// kept, and must not be changed.
type Message struct {
	kafka.Message

	id      string
	attempt int

	// These are set for a message that comes from a Consumer.
	*origin
	ticket  progress.Ticket
	trouble *trouble
}

// origin is what a message shares with its neighbours in the log.
type origin struct {
	claim   *claim // nil in a Scan
	topicID [16]byte
	epoch   int32
	idErr   error // from Config.MessageID
}

// NewMessage makes a Message that comes from no consumer, for a store that
// delivers it again or for a test of a handler. Its ID is id, whatever headers m
// has, and an empty id means none.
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
	if m.origin == nil {
		return ErrNoID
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
