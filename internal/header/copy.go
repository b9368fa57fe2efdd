package header

import (
	"slices"

	"github.com/segmentio/kafka-go"
)

// These carry a message's identity to a copy that Onceward makes of it.
const (
	// FirstTopic is the topic to which the message was first sent.
	FirstTopic = "onceward-first-topic"
	// FirstID is the id that it had there. It is absent if there was none.
	FirstID = "onceward-first-id"
	// CopiedTo is the topic for which the copy was made. The other two hold only
	// there, so a message that a user forwards, headers and all, inherits nothing.
	CopiedTo = "onceward-copied-to"
)

// These say where and why a dead letter was given up. Numbers are decimal.
const (
	DeadTopic     = "onceward-dead-topic"
	DeadPartition = "onceward-dead-partition"
	DeadOffset    = "onceward-dead-offset"
	DeadGroup     = "onceward-dead-group"
	DeadReason    = "onceward-dead-reason"
	DeadTime      = "onceward-dead-time" // the message's own, in Unix milliseconds, or -1
)

// First returns the topic and id that m had at first, if it is one of our copies.
func First(m *kafka.Message) (topic, id []byte, isCopy bool) {
	if to, found := Last(m.Headers, CopiedTo); !found || string(to) != m.Topic {
		return nil, nil, false
	}
	topic, _ = Last(m.Headers, FirstTopic)
	if len(topic) == 0 || len(topic) > maxTopicName {
		return nil, nil, false
	}
	id, _ = Last(m.Headers, FirstID)
	return topic, id, true
}

// maxTopicName is Kafka's limit. A longer first topic cannot have come from Copy.
const maxTopicName = 249

// FirstTopicOf returns the topic within which m's id is unique.
func FirstTopicOf(m *kafka.Message) string {
	if topic, _, isCopy := First(m); isCopy {
		return string(topic)
	}
	return m.Topic
}

// Copy returns m as it is to be sent to another topic, where it keeps its first
// topic and id, which may be empty. The extra headers replace those of their
// names. An empty ID header is left out, as a producer would refuse it.
func Copy(m *kafka.Message, id, to string, extra ...kafka.Header) kafka.Message {
	first, _, isCopy := First(m)
	if !isCopy {
		first = []byte(m.Topic)
	}
	added := append([]kafka.Header{{Key: FirstTopic, Value: first}, {Key: CopiedTo, Value: []byte(to)}}, extra...)
	if id != "" {
		added = append(added, kafka.Header{Key: FirstID, Value: []byte(id)})
	}
	sentID, _ := Last(m.Headers, ID)
	kept := slices.DeleteFunc(slices.Clone(m.Headers), func(h kafka.Header) bool {
		_, replaced := Last(added, h.Key)
		return replaced || h.Key == FirstID || h.Key == FirstPlace && !isCopy || h.Key == ID && len(sentID) == 0
	})
	return kafka.Message{Topic: to, Key: m.Key, Value: m.Value, Time: m.Time, Headers: append(kept, added...)}
}
