package cluster

import (
	"context"
	"fmt"
	"strings"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

// NoLeader stands for the leader of a partition that has none.
const NoLeader = -1

// maxTopicName is Kafka's limit, in bytes.
const maxTopicName = 249

// Topic is what one Refresh learned of a topic. It is never changed.
type Topic struct {
	ID         [16]byte    // zero if the broker is too old to tell
	Partitions []Partition // by number; empty if Err is set
	Err        error       // a kafka.Error, such as UnknownTopicOrPartition
}

// Partition says where a partition is served.
type Partition struct {
	Leader      int32 // or NoLeader
	LeaderEpoch int32
}

// Topic returns what is cached of a topic, or nil if it was never refreshed.
func (c *Client) Topic(name string) *Topic {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.topics[name]
}

// Refresh asks a broker about the topics and caches the answer. A leader is
// never replaced by one of an older epoch. The error is the request's; each
// topic's own is in Topic.Err.
func (c *Client) Refresh(ctx context.Context, topics ...string) error {
	resp, err := c.Metadata(ctx, append([]string{}, topics...))
	if err != nil {
		return fmt.Errorf("refresh metadata: %w", err)
	}
	if stale := c.learn(resp); stale {
		c.Rotate()
	}
	return nil
}

// Metadata returns a broker's whole answer about the topics, or about all if topics is nil. It caches only the brokers.
func (c *Client) Metadata(ctx context.Context, topics []string) (*kmsg.MetadataResponse, error) {
	req := kmsg.NewPtrMetadataRequest()
	if topics != nil {
		req.Topics = make([]kmsg.MetadataRequestTopic, len(topics))
	}
	for i := range topics {
		req.Topics[i].Topic = &topics[i]
	}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range resp.Brokers {
		c.learnBroker(b.NodeID, b.Host, b.Port)
	}
	return resp, nil
}

func (c *Client) learn(resp *kmsg.MetadataResponse) (stale bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, answer := range resp.Topics {
		if answer.Topic == nil {
			continue
		}
		topic := topicFrom(answer)
		if known := c.topics[*answer.Topic]; known != nil && topic.Err == nil && known.ID == topic.ID && known.ID != [16]byte{} {
			stale = topic.keepNewer(known) || stale
		}
		c.topics[*answer.Topic] = topic
	}
	return stale
}

func topicFrom(answer kmsg.MetadataResponseTopic) *Topic {
	if err := wire.Error(answer.ErrorCode); err != nil {
		return &Topic{Err: err}
	}
	if len(answer.Partitions) == 0 {
		return &Topic{Err: kafka.LeaderNotAvailable}
	}
	topic := &Topic{ID: answer.TopicID, Partitions: make([]Partition, len(answer.Partitions))}
	seen := make([]bool, len(answer.Partitions))
	for _, p := range answer.Partitions {
		if p.Partition < 0 || int(p.Partition) >= len(seen) || seen[p.Partition] {
			return &Topic{Err: kafka.LeaderNotAvailable}
		}
		seen[p.Partition] = true
		topic.Partitions[p.Partition] = Partition{Leader: p.Leader, LeaderEpoch: p.LeaderEpoch}
	}
	return topic
}

// keepNewer takes from known whatever is more recent, and reports whether anything was.
func (t *Topic) keepNewer(known *Topic) (took bool) {
	for i, p := range known.Partitions {
		switch {
		case i >= len(t.Partitions):
			t.Partitions, took = append(t.Partitions, p), true
		case p.LeaderEpoch > t.Partitions[i].LeaderEpoch:
			t.Partitions[i], took = p, true
		}
	}
	return took
}

// CheckTopicName applies Kafka's rules for names. Its error wraps kafka.InvalidTopic.
func CheckTopicName(name string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	if name == "" || name == "." || name == ".." || len(name) > maxTopicName || strings.ContainsFunc(name, illegal) {
		return fmt.Errorf("topic name %.300q must be 1 to %d of a-z, A-Z, 0-9, '.', '_' and '-': %w", name, maxTopicName, kafka.InvalidTopic)
	}
	return nil
}
