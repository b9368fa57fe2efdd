package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/wire"
)

// ListOffsets takes these in place of a time.
const (
	Latest   = -1
	Earliest = -2
)

const readCommitted = 1

// ListOffsets returns, by partition, the first offset at or after a time in Unix
// milliseconds, or -1 if there is none. It outlasts failovers until ctx ends.
func (c *Client) ListOffsets(ctx context.Context, topic string, at int64) ([]int64, error) {
	for pause := retry.New(5*time.Millisecond, 500*time.Millisecond); ; c.Rotate() {
		offsets, err := c.listOffsets(ctx, topic, at)
		if err == nil {
			return offsets, nil
		}
		if t := c.Topic(topic); !wire.Retriable(err) || t != nil && errors.Is(t.Err, kafka.UnknownTopicOrPartition) || pause.Wait(ctx) != nil {
			return nil, fmt.Errorf("list the offsets of topic %q: %w", topic, errors.Join(err, ctx.Err()))
		}
	}
}

func (c *Client) listOffsets(ctx context.Context, name string, at int64) ([]int64, error) {
	if err := c.Refresh(ctx, name); err != nil {
		return nil, err
	}
	topic := cmp.Or(c.Topic(name), &Topic{Err: kafka.LeaderNotAvailable})
	byLeader := map[int32][]kmsg.ListOffsetsRequestTopicPartition{}
	for i, p := range topic.Partitions {
		byLeader[p.Leader] = append(byLeader[p.Leader], kmsg.ListOffsetsRequestTopicPartition{Partition: int32(i), CurrentLeaderEpoch: p.LeaderEpoch, Timestamp: at})
	}
	offsets := make([]int64, len(topic.Partitions))
	for leader, wanted := range byLeader {
		if err := c.askLeader(ctx, leader, kmsg.ListOffsetsRequestTopic{Topic: name, Partitions: wanted}, offsets); err != nil {
			return nil, err
		}
	}
	return offsets, topic.Err
}

func (c *Client) askLeader(ctx context.Context, leader int32, wanted kmsg.ListOffsetsRequestTopic, offsets []int64) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	conn, err := c.Dial(ctx, leader)
	if err != nil {
		return err
	}
	defer conn.Close()
	req := &kmsg.ListOffsetsRequest{ReplicaID: -1, IsolationLevel: readCommitted, Topics: []kmsg.ListOffsetsRequestTopic{wanted}}
	resp, err := req.RequestWith(ctx, conn)
	if err != nil {
		return err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != len(wanted.Partitions) {
		return wire.ErrMalformed
	}
	for _, p := range resp.Topics[0].Partitions {
		if err := wire.Error(p.ErrorCode); err != nil {
			return err
		}
		if p.Partition < 0 || int(p.Partition) >= len(offsets) {
			return wire.ErrMalformed
		}
		offsets[p.Partition] = p.Offset
	}
	return nil
}
