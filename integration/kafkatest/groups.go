package kafkatest

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// What FindCoordinator can ask about.
const (
	ofGroup       = 0
	ofTransaction = 1
)

func (c *client) Coordinator(t testing.TB, group string) int {
	t.Helper()
	coordinator, _ := c.offsets(t, group, false)
	return coordinator
}

func (c *client) Committed(t testing.TB, group, topic string) map[int]int64 {
	t.Helper()
	_, topics := c.offsets(t, group, true)
	committed := map[int]int64{}
	for _, found := range topics {
		for _, p := range found.Partitions {
			if found.Topic == topic && p.Offset >= 0 {
				committed[int(p.Partition)] = p.Offset
			}
		}
	}
	return committed
}

// offsets returns a group's offsets, and the node that gave them.
func (c *client) offsets(t testing.TB, group string, stable bool) (coordinator int, topics []kmsg.OffsetFetchResponseTopic) {
	t.Helper()
	await(t, "the coordinator of "+group, func(ctx context.Context) (err error) {
		if coordinator, err = c.coordinator(ctx, ofGroup, group); err != nil {
			return err
		}
		resp, err := (&kmsg.OffsetFetchRequest{Group: group, RequireStable: stable}).RequestWith(ctx, c.node(coordinator))
		if err != nil {
			return err
		}
		topics = resp.Topics
		for _, topic := range topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode != 0 {
					return kerr.ErrorForCode(p.ErrorCode)
				}
			}
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	return coordinator, topics
}

func (c *client) coordinator(ctx context.Context, of int8, key string) (int, error) {
	return c.agreed(func(node int) (int32, error) {
		resp, err := (&kmsg.FindCoordinatorRequest{CoordinatorType: of, CoordinatorKey: key}).RequestWith(ctx, c.node(node))
		if err != nil {
			return 0, err
		}
		return resp.NodeID, kerr.ErrorForCode(resp.ErrorCode)
	})
}
