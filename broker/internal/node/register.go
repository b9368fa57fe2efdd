package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/beat"
	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/internal/wire"
)

const checkpointInterval = time.Second

// stayRegistered brings the node into the cluster, and back in when it was
// fenced in error. It also writes the checkpoints.
func (n *Node) stayRegistered(ctx context.Context) error {
	if err := n.register(ctx); err != nil {
		return err
	}
	var next <-chan time.Time
	var lull beat.Lull
	for due, failing := true, false; ; {
		if due && (!lull.Skips(n.replicas.Events()+uint64(n.quorum.Reached())) || failing) {
			// An older checkpoint only knows less, so the node can go on without.
			err := n.saveCheckpoint(!n.NoSync)
			if err != nil && !failing {
				n.Logger.Error("disk error", "error", err)
			}
			failing = err != nil
		}
		if due {
			due, next = false, time.After(beat.Until(checkpointInterval))
		}
		view := n.View()
		if err := n.proposeWhatIsMissing(ctx, view.Image); err != nil {
			return err
		}
		select {
		case <-view.Outdated():
		case <-next:
			due = true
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
	host, port, err := wire.SplitAddr(n.Addr)
	if err != nil {
		return err
	}
	for !n.In(n.View().Image) {
		if err := n.quorum.CatchUp(ctx); err != nil {
			return err
		}
		last := n.View().Brokers[n.ID]
		if err := n.quorum.Propose(ctx, controller.Command{Register: &controller.Register{
			Replaces:    controller.Registration{Node: n.ID, Epoch: last.Epoch},
			Incarnation: n.incarnation,
			Address:     controller.Address{Host: host, Port: int32(port)},
			Unsure:      !whole || !slices.Contains(n.runs, last.Incarnation) || n.quorum.Rewound(),
			Lossy:       n.lossy,
		}}); err != nil {
			return err
		}
	}
	return nil
}

// proposeWhatIsMissing asks to be unfenced, or for an internal topic, if the image calls for either.
func (n *Node) proposeWhatIsMissing(ctx context.Context, image *controller.Image) error {
	var c controller.Command
	switch self := image.Brokers[n.ID]; {
	case !n.In(image):
		return errors.New("another process has registered under this node's id")
	case n.leaving.Load():
		return nil
	case self.Fenced:
		c.Unfence = &controller.Registration{Node: n.ID, Epoch: self.Epoch}
	case image.MissingInternalTopic() != "" && len(image.Brokers) == len(n.Routes):
		c.CreateTopic = &controller.CreateTopic{
			Name: image.MissingInternalTopic(), ID: image.NewTopicID(), Partitions: controller.Shards, Settings: controller.InternalSettings(),
		}
	default:
		return nil
	}
	if err := n.quorum.Propose(ctx, c); !errors.Is(err, kafka.TopicAlreadyExists) {
		return err
	}
	return nil
}
