package consumer

import (
	"errors"
	"fmt"
)

// ByPosition is a Config.MessageID that names a message by its place in the log,
// for topics whose senders give no ids. It stops redeliveries only: a message
// that is sent twice has two places.
//
// The id holds the topic's id and the leader epoch besides partition and offset,
// so a topic created anew or a truncated log cannot repeat it. For a message from
// NewMessage those two are zero.
func ByPosition(m *Message) (string, error) {
	var from origin
	if m.origin != nil {
		if from = *m.origin; from.topicID == [16]byte{} {
			return "", errors.New("ByPosition needs topic ids, which Kafka has from 2.8")
		}
	}
	return fmt.Sprintf("%x/%d/%d/%d", from.topicID, m.Partition, from.epoch, m.Offset), nil
}
