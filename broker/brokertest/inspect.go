package brokertest

import (
	"context"
	"fmt"
	"slices"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/quorum"
)

// census sorts the nodes by how they fare.
type census struct {
	// present nodes are running, not isolated, and not waiting for a disk to take their metadata.
	present []int32
	// hampered ones are those of them that are slow or have a bad disk.
	hampered []int32
}

func (c *Cluster) census() (found census) {
	c.faults.Lock()
	defer c.faults.Unlock()
	for _, id := range c.nodes.IDs() {
		m, n := c.machines[id], c.nodes.Node(id)
		badDisk := m.full || m.failing
		if n == nil || m.isolated || badDisk && n.View().Adrift {
			continue
		}
		if found.present = append(found.present, id); badDisk || m.slow {
			found.hampered = append(found.hampered, id)
		}
	}
	return found
}

// await returns once check accepts the view of every present node. It also gets
// the first of those views, by which to tell whether they agree.
func (c *Cluster) await(ctx context.Context, check func(nodes census, view, first *quorum.View) bool) (first *quorum.View, err error) {
	var nodes census
	err = c.nodes.Await(ctx, func() []int32 { nodes, first = c.census(), nil; return nodes.present }, func(view *quorum.View) bool {
		if first == nil {
			first = view
		}
		return check(nodes, view, first)
	})
	return first, err
}

// Settle waits until the cluster has come to terms with its faults. The ISR of each
// partition then has its replicas that are running and not isolated, and no others;
// one that is slow or has a bad disk may be in or out. That takes a majority of such nodes.
func (c *Cluster) Settle(ctx context.Context) error {
	_, err := c.await(ctx, func(nodes census, view, _ *quorum.View) bool {
		for _, p := range view.Partitions() {
			if slices.ContainsFunc(p.Replicas, func(id int32) bool {
				return slices.Contains(nodes.present, id) != slices.Contains(p.ISR, id) && !slices.Contains(nodes.hampered, id)
			}) {
				return false
			}
		}
		return true
	})
	if err != nil {
		return fmt.Errorf("wait for the cluster to settle: %w", err)
	}
	return nil
}

// Controller waits until the nodes that are running and not isolated agree on one of them as controller.
func (c *Cluster) Controller(ctx context.Context) (node int, err error) {
	view, err := c.await(ctx, func(nodes census, view, first *quorum.View) bool {
		return view.Controller == first.Controller && slices.Contains(nodes.present, view.Controller)
	})
	if err != nil {
		return 0, fmt.Errorf("find the controller: %w", err)
	}
	return int(view.Controller), nil
}

// stateOf returns nil for a partition that does not exist.
func stateOf(view *quorum.View, topic string, partition int) *controller.Partition {
	if t := view.Topics[topic]; t != nil && partition >= 0 && partition < len(t.Partitions) {
		return &t.Partitions[partition]
	}
	return nil
}

// agree waits until the present nodes know the same of a partition, and that is fit.
func (c *Cluster) agree(ctx context.Context, topic string, partition int, fit func(census, *controller.Partition) bool) (*quorum.View, error) {
	view, err := c.await(ctx, func(nodes census, view, first *quorum.View) bool {
		p, other := stateOf(view, topic, partition), stateOf(first, topic, partition)
		if p == nil || other == nil {
			return p == other
		}
		return p.Epoch == other.Epoch && fit(nodes, p)
	})
	if err == nil && stateOf(view, topic, partition) == nil {
		err = kafka.UnknownTopicOrPartition
	}
	if err != nil {
		return nil, fmt.Errorf("look up partition %d of %q: %w", partition, topic, err)
	}
	return view, nil
}

// Leader waits until a partition is led by a node that is running and not
// isolated, and all such nodes know it. It returns that node.
func (c *Cluster) Leader(ctx context.Context, topic string, partition int) (node int, err error) {
	view, err := c.agree(ctx, topic, partition, func(nodes census, p *controller.Partition) bool { return slices.Contains(nodes.present, p.Leader) })
	if err != nil {
		return 0, err
	}
	return int(stateOf(view, topic, partition).Leader), nil
}

// Coordinator is Leader for the node that coordinates a group.
func (c *Cluster) Coordinator(ctx context.Context, groupID string) (node int, err error) {
	return c.Leader(ctx, controller.OffsetsTopic, int(controller.ShardOf(groupID)))
}

// TransactionCoordinator is Leader for the node that coordinates a transactional id.
func (c *Cluster) TransactionCoordinator(ctx context.Context, transactionalID string) (node int, err error) {
	return c.Leader(ctx, controller.TransactionsTopic, int(controller.ShardOf(transactionalID)))
}

// Partition is the state of a partition's replication.
type Partition struct {
	// Leader is 0 while the partition is offline.
	Leader      int
	LeaderEpoch int
	// Replicas is in order of preference for the lead, and ISR in order of number.
	Replicas, ISR []int
	// HighWatermark is the leader's: consumers see what is below it. Without a running leader, it is -1.
	HighWatermark int64
	// LogEnds has the log end offset of each running replica, by node.
	LogEnds map[int]int64
}

// Partition waits until the nodes that are running and not isolated agree on a
// partition's leader and ISR. Unlike Leader, it does not wait for a failover.
func (c *Cluster) Partition(ctx context.Context, topic string, partition int) (Partition, error) {
	view, err := c.agree(ctx, topic, partition, func(census, *controller.Partition) bool { return true })
	if err != nil {
		return Partition{}, err
	}
	state, id := stateOf(view, topic, partition), controller.PartitionID{Topic: view.Topics[topic].ID, Index: int32(partition)}
	p := Partition{Leader: max(0, int(state.Leader)), LeaderEpoch: int(state.LeaderEpoch), HighWatermark: -1, LogEnds: map[int]int64{}}
	for _, node := range state.Replicas {
		if p.Replicas = append(p.Replicas, int(node)); slices.Contains(state.ISR, node) {
			p.ISR = append(p.ISR, int(node))
		}
	}
	slices.Sort(p.ISR)
	// The leader is asked first, so that no in-sync log ends below its high watermark.
	for i, node := range append([]int32{state.Leader}, state.Replicas...) {
		n := c.nodes.Node(node)
		if n == nil {
			continue
		}
		if r := n.Replica(id); r != nil && i == 0 {
			p.HighWatermark = r.Extent().HighWatermark
		} else if r != nil {
			p.LogEnds[int(node)] = r.Extent().End
		}
	}
	return p, nil
}
