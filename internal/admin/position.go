package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
)

// Readable describes a topic with the start and the last stable offset of the partitions
// named, or of all. Unlike ReadOffsets it waits for one that has no leader.
func (c *Client) Readable(ctx context.Context, name string, partitions ...int) (topic Topic, err error) {
	err = c.persist(ctx, func() error {
		if topic, err = c.Topic(ctx, name); err != nil {
			return err
		}
		c.readEnds(ctx, []Topic{topic})
		for i, p := range topic.Partitions {
			if min(p.Start, p.LastStable, p.HighWatermark) == Unknown && (len(partitions) == 0 || slices.Contains(partitions, i)) {
				return fmt.Errorf("partition %d of topic %q does not answer: %w", i, name, kafka.LeaderNotAvailable)
			}
		}
		return nil
	})
	return topic, err
}

// OffsetsAt returns for each partition of a Readable topic the offset of its first
// committed message of that time or later, or its last stable offset if it has none.
func (c *Client) OffsetsAt(ctx context.Context, topic Topic, at time.Time) ([]int64, error) {
	found, err := c.cluster.ListOffsets(ctx, topic.Name, max(at.UnixMilli(), 0))
	if err != nil {
		return nil, err
	}
	offsets := make([]int64, len(topic.Partitions))
	for i, p := range topic.Partitions {
		if offsets[i] = p.LastStable; i < len(found) && found[i] >= 0 {
			offsets[i] = min(found[i], p.LastStable)
		}
	}
	return offsets, nil
}
