package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

// Move puts a group elsewhere in a partition.
type Move struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"` // or Unknown
	To        int64  `json:"to"`
}

// MoveGroup commits offsets for a group, which also forgets the messages finished beyond the
// old ones. The coordinator refuses if the group has members, and the error then wraps kafka.NonEmptyGroup.
// Unless an error wraps ErrUnconfirmed, no offset has moved.
func (c *Client) MoveGroup(ctx context.Context, group string, moves []Move) error {
	req := &kmsg.OffsetCommitRequest{Group: group, Generation: -1}
	for _, m := range moves {
		if len(req.Topics) == 0 || req.Topics[len(req.Topics)-1].Topic != m.Topic {
			req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: m.Topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: m.Partition, Offset: m.To, LeaderEpoch: Unknown, Metadata: new("")})
	}
	var perhaps bool // some of it has taken effect
	err := c.withCoordinator(ctx, group, func(coordinator node) (refusal error) {
		resp, err := req.RequestWith(ctx, coordinator)
		if err != nil {
			perhaps = true
			return err
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				switch err := wire.Error(p.ErrorCode); {
				case errors.Is(err, kafka.UnknownMemberId), errors.Is(err, kafka.IllegalGeneration), errors.Is(err, kafka.RebalanceInProgress):
					refusal = kafka.NonEmptyGroup
				case err != nil:
					refusal = cmp.Or(refusal, fmt.Errorf("partition %d of topic %q: %w", p.Partition, t.Topic, err))
					perhaps = perhaps || wire.Retriable(err) // as when it was written, but not replicated in time
				default:
					perhaps = true
				}
			}
		}
		return refusal
	})
	if err != nil && perhaps {
		err = fmt.Errorf("%w: %w", ErrUnconfirmed, err)
	}
	if err != nil {
		return fmt.Errorf("commit offsets for group %q: %w", group, err)
	}
	return nil
}

// DeleteGroup deletes the offsets of a group. If that has members, the error wraps kafka.NonEmptyGroup.
func (c *Client) DeleteGroup(ctx context.Context, group string) error {
	err := c.withCoordinator(ctx, group, func(coordinator node) error {
		resp, err := (&kmsg.DeleteGroupsRequest{Groups: []string{group}}).RequestWith(ctx, coordinator)
		if err != nil || len(resp.Groups) != 1 {
			return cmp.Or(err, wire.ErrMalformed)
		}
		if err := wire.Error(resp.Groups[0].ErrorCode); !errors.Is(err, kafka.GroupIdNotFound) { // as after an attempt whose answer was lost
			return err
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("delete group %q: %w", group, err)
	}
	return nil
}

func (c *Client) withCoordinator(ctx context.Context, group string, try func(coordinator node) error) error {
	return c.persist(ctx, func() error {
		id, err := c.cluster.Coordinator(ctx, group)
		if err != nil {
			return err
		}
		return try(node{c, id})
	})
}
