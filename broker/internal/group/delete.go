package group

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/broker/internal/statelog"
)

// consumerProtocol is the protocol type whose subscriptions name topics.
const consumerProtocol = "consumer"

// Delete removes a group that has no members, with its offsets. It returns nil once that is replicated.
func (c *Coordinator) Delete(ctx context.Context, id string) error {
	for dropped := false; !dropped; {
		var receipt *replica.Receipt
		err := c.with(id, func(s *shard, g *entry, now time.Time) (err error) {
			switch err = s.term.catchUp(); {
			case err != nil:
			case !g.listed:
				err = kafka.GroupIdNotFound
			case !g.vacant():
				err = kafka.NonEmptyGroup
			case !s.term.HasRead(g.committed): // so not all of its offsets are known
				receipt = g.committed
			default:
				clear(g.invited)
				g.closeJoins(now)
				delete(s.term.active, id)
				receipt, err = s.term.drop(g, now)
				dropped = true
			}
			return err
		})
		if err == nil {
			err = cmp.Or(statelog.Await(ctx, receipt), ctx.Err())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// DeleteOffsets removes a group's offsets in some partitions, and returns nil once that is
// replicated. It leaves alone the topics to which a member subscribes, and returns those.
func (c *Coordinator) DeleteOffsets(ctx context.Context, id string, partitions []TopicPartition) (subscribed map[string]bool, err error) {
	var receipt *replica.Receipt
	err = c.withNamed(id, func(s *shard, g *entry, now time.Time) (err error) {
		switch {
		case !g.listed:
			return kafka.GroupIdNotFound
		case !g.vacant() && g.protocolType != consumerProtocol:
			return kafka.NonEmptyGroup
		}
		subscribed = map[string]bool{}
		free := slices.DeleteFunc(slices.Clone(partitions), func(p TopicPartition) bool {
			subscribed[p.Topic] = g.topics[p.Topic] || g.opaque
			return subscribed[p.Topic]
		})
		receipt, err = s.term.erase(id, free, now)
		return err
	})
	if receipt != nil {
		err = statelog.Await(ctx, receipt)
	}
	return subscribed, err
}

// noteSubscriptions reads only the part of a subscription that all versions share.
func (g *group) noteSubscriptions() {
	g.topics, g.opaque = map[string]bool{}, false
	for _, m := range g.members {
		subscription, _ := m.subscription(g.protocol)
		var read kmsg.ConsumerMemberMetadata
		if len(subscription) < 2 || read.ReadFrom(append([]byte{0, 0}, subscription[2:]...)) != nil {
			g.opaque = true
			return
		}
		for _, topic := range read.Topics {
			g.topics[topic] = true
		}
	}
}
