package consumer

import (
	"slices"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/header"
)

// asFirstRead returns a repartitioned message, or a retried dead letter, as it
// first stood, so that any Config.MessageID finds the id that it found then. Any
// other message is returned as it is.
func (m *Message) asFirstRead() *Message {
	place, moved := header.FirstPlaceOf(&m.Message)
	if !moved {
		return m
	}
	first := *m
	first.Topic, first.Partition, first.Offset = place.Topic, int(place.Partition), place.Offset
	first.origin = &origin{topicID: place.TopicID, epoch: place.Epoch}
	first.Headers = slices.DeleteFunc(slices.Clone(m.Headers), func(h kafka.Header) bool {
		return h.Key == header.FirstPlace || h.Key == header.FirstTopic || h.Key == header.CopiedTo
	})
	return &first
}
