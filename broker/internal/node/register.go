package node

import (
	"context"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/group"
)

const checkpointInterval = time.Second

// stayRegistered brings the node into the cluster, and back in when it was
// fenced in error. It also writes the checkpoints.
func (n *Node) stayRegistered(ctx context.Context) error {
	if err := n.register(ctx); err != nil {
		return err
	}
	ticker := time.NewTicker(checkpointInterval)
	defer ticker.Stop()
	for failing := false; ; {
		view := n.View()
		if err := n.mend(ctx, view.Image); err != nil {
			return err
		}
		select {
		case <-view.Outdated():
		case <-ticker.C:
			// An older checkpoint only knows less, so the node can go on without.
			err := n.saveCheckpoint(!n.NoSync)
			if err != nil && !failing {
				n.Logger.Error("disk error", "error", err)
			}
			failing = err != nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (n *Node) register(ctx context.Context) error {
	// Before it takes part, the node fixes the cluster's size on disk, and under
	// NoSync that its logs may lose their tails from now on.
	whole := n.saved.Whole
	if err := n.saveCheckpoint(whole && !n.NoSync); err != nil {
		return err
	}
	for !n.In(n.View().Image) {
		if err := n.quorum.CatchUp(ctx); err != nil {
			return err
		}
		if _, err := n.quorum.Propose(ctx, controller.Command{Register: &controller.Register{
			Replaces:    controller.Registration{Node: n.ID, Epoch: n.View().Brokers[n.ID].Epoch},
			Incarnation: n.incarnation,
			Unsure:      !whole || n.quorum.Rewound(),
			Lossy:       n.lossy,
		}}); err != nil {
			return err
		}
	}
	return n.saveCheckpoint(!n.NoSync)
}

func (n *Node) mend(ctx context.Context, image *controller.Image) error {
	var c controller.Command
	switch self := image.Brokers[n.ID]; {
	case !n.In(image):
		return errors.New("another process has registered under this node's id")
	case self.Fenced:
		c.Unfence = &controller.Registration{Node: n.ID, Epoch: self.Epoch}
	case image.Topics[controller.OffsetsTopic] == nil && len(image.Brokers) == len(n.Addrs):
		c.CreateTopic = &controller.CreateTopic{Name: controller.OffsetsTopic, ID: controller.NewTopicID(), Partitions: group.Shards}
	default:
		return nil
	}
	if _, err := n.quorum.Propose(ctx, c); !errors.Is(err, kafka.TopicAlreadyExists) {
		return err
	}
	return nil
}
