package consumer

import (
	"errors"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer/internal/progress"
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
	ticket  progress.Ticket
	epoch   int32
	trouble *trouble
}

// NewMessage makes a Message that comes from no consumer, for a store that
// delivers it again or for a test of a handler. An empty id means none.
func NewMessage(m kafka.Message, id string, attempt int) *Message {
	return &Message{Message: m, id: id, attempt: attempt}
}

// ID returns what Config.MessageID found, by default the idempotency-key
// header. If it is empty, IDError says why.
func (m *Message) ID() string { return m.id }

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
