package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/internal/cluster"
)

// Lag asks the brokers how far the group is behind in each partition of
// Config.Topics, whichever member owns it. That is the number of offsets from the
// committed one, or the earliest, up to the first open transaction or the end.
// Topics that do not exist are left out. It does not join the group, and gives
// up after 30 s.
func (c *Consumer) Lag(ctx context.Context) (map[Partition]int64, error) {
	if c.life.Err() != nil {
		return nil, ErrClosed
	}
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	lag := map[Partition]int64{}
	for _, topic := range c.config.Topics {
		if err := c.addLag(ctx, topic, lag); err != nil && (ctx.Err() != nil || !errors.Is(err, kafka.UnknownTopicOrPartition)) {
			return nil, err
		}
	}
	return lag, nil
}

func (c *Consumer) addLag(ctx context.Context, topic string, lag map[Partition]int64) error {
	starts, err := c.cluster.ListOffsets(ctx, topic, cluster.Earliest)
	if err != nil {
		return err
	}
	// The ends come last, so that a lag of 0 covers all that was sent before the call.
	partitions, committed, err := c.committed(ctx, topic, len(starts))
	if err != nil {
		return err
	}
	ends, err := c.cluster.ListOffsets(ctx, topic, cluster.Latest)
	if err != nil {
		return err
	}
	for i, p := range partitions[:min(len(partitions), len(ends))] {
		lag[exported(p)] = max(ends[i]-max(starts[i], committed[p].Offset), 0)
	}
	return nil
}

// committed returns the first count partitions of topic, and the group's offsets for
// them. A Scan may have no group, and then gets no offsets.
func (c *Consumer) committed(ctx context.Context, topic string, count int) ([]group.Partition, group.Checkpoints, error) {
	partitions := group.Partitions(topic, count)
	if c.config.GroupID == "" {
		return partitions, nil, nil
	}
	committed, err := c.member.Committed(ctx, partitions)
	if err != nil {
		return nil, nil, fmt.Errorf("read the offsets of group %q: %w", c.config.GroupID, err)
	}
	return partitions, committed, nil
}
