package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/wire"
)

// createPatience is how long CreateTopic tries when its context sets no earlier end.
const createPatience = 30 * time.Second

// CreateTopic creates a topic with the cluster's default replication. It does
// nothing if the topic exists with that many partitions; with another number,
// the error wraps kafka.TopicAlreadyExists.
func (c *Client) CreateTopic(ctx context.Context, name string, partitions int) error {
	if err := CheckTopicName(name); err != nil {
		return err
	}
	if partitions < 1 || partitions > math.MaxInt32 {
		return fmt.Errorf("create topic %q with %d partitions: %w", name, partitions, kafka.InvalidPartitionNumber)
	}
	ctx, cancel := context.WithTimeout(ctx, createPatience)
	defer cancel()
	for pause := retry.New(5*time.Millisecond, 500*time.Millisecond); ; c.Rotate() {
		err := c.createTopic(ctx, name, partitions)
		if err == nil {
			return nil
		}
		if !wire.Retriable(err) || c.closed.Err() != nil || pause.Wait(ctx) != nil {
			return fmt.Errorf("create topic %q: %w", name, errors.Join(err, ctx.Err()))
		}
	}
}

func (c *Client) createTopic(ctx context.Context, name string, partitions int) error {
	req := kmsg.NewPtrCreateTopicsRequest()
	req.TimeoutMillis = int32((attemptTimeout - time.Second).Milliseconds())
	req.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: -1}}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		if err := wire.Refusal(t.ErrorCode, t.ErrorMessage); err != nil && !errors.Is(err, kafka.TopicAlreadyExists) {
			return err
		}
	}
	if err := c.Refresh(ctx, name); err != nil {
		return err
	}
	switch topic := c.Topic(name); {
	case topic == nil:
		return kafka.UnknownTopicOrPartition
	case topic.Err != nil:
		return topic.Err
	case len(topic.Partitions) != partitions:
		return fmt.Errorf("it has %d partitions, not %d: %w", len(topic.Partitions), partitions, kafka.TopicAlreadyExists)
	}
	return nil
}
