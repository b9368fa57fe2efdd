package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/wire"
)

// Topic is a topic and where it is kept.
type Topic struct {
	Name       string      `json:"name"`
	ID         [16]byte    `json:"-"` // tells it from an earlier topic of that name
	Internal   bool        `json:"internal"`
	Partitions []Partition `json:"partitions"` // by number
}

// Partition has Unknown for its offsets until ReadOffsets has learned them.
type Partition struct {
	ID            int32     `json:"partition"`
	Leader        int32     `json:"leader"` // or Unknown
	LeaderEpoch   int32     `json:"leader_epoch"`
	Replicas      []Replica `json:"replicas"` // the preferred leader first
	ISR           []int32   `json:"isr"`
	Start         int64     `json:"start_offset"`
	LastStable    int64     `json:"last_stable_offset"` // where the first open transaction begins, else the high watermark
	HighWatermark int64     `json:"high_watermark"`
}

// Replica is one node's copy of a partition.
type Replica struct {
	Node   int32 `json:"node"`
	InSync bool  `json:"in_sync"`
	LogEnd int64 `json:"log_end_offset"`
}

// Topics describes the topics named, or all, sorted by name and without offsets.
// For a name that is no topic's, the error wraps kafka.UnknownTopicOrPartition.
func (c *Client) Topics(ctx context.Context, names ...string) (topics []Topic, err error) {
	for _, name := range names {
		if err := cluster.CheckTopicName(name); err != nil {
			return nil, err
		}
	}
	if len(names) == 0 {
		names = nil
	}
	err = c.persist(ctx, func() error {
		resp, err := c.cluster.Metadata(ctx, names)
		if err != nil {
			return err
		}
		topics = make([]Topic, 0, len(resp.Topics))
		for _, t := range resp.Topics {
			if err := wire.Error(t.ErrorCode); err == nil {
				topics = append(topics, topicFrom(t))
			} else if names != nil {
				return fmt.Errorf("topic %q: %w", text(t.Topic), err)
			}
		}
		return nil
	})
	slices.SortFunc(topics, func(a, b Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics, err
}

// Topic describes one topic, without offsets.
func (c *Client) Topic(ctx context.Context, name string) (Topic, error) {
	topics, err := c.Topics(ctx, name)
	if err == nil && len(topics) != 1 {
		err = wire.ErrMalformed
	}
	if err != nil {
		return Topic{}, err
	}
	return topics[0], nil
}

func topicFrom(t kmsg.MetadataResponseTopic) Topic {
	topic := Topic{Name: text(t.Topic), ID: t.TopicID, Internal: t.IsInternal}
	for _, p := range t.Partitions {
		partition := Partition{
			ID: p.Partition, Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, ISR: append([]int32{}, p.ISR...),
			Start: Unknown, LastStable: Unknown, HighWatermark: Unknown,
		}
		slices.Sort(partition.ISR)
		for _, id := range p.Replicas {
			partition.Replicas = append(partition.Replicas, Replica{Node: id, InSync: slices.Contains(p.ISR, id), LogEnd: Unknown})
		}
		topic.Partitions = append(topic.Partitions, partition)
	}
	slices.SortFunc(topic.Partitions, func(a, b Partition) int { return cmp.Compare(a.ID, b.ID) })
	return topic
}
