package brokertest

import (
	"context"
	"fmt"
	"slices"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/quorum"
)

// healthy lists the nodes that are running and not isolated.
func (c *Cluster) healthy() []int32 {
	c.faults.Lock()
	defer c.faults.Unlock()
	return slices.DeleteFunc(c.nodes.IDs(), func(id int32) bool { return c.machines[id].isolated || !c.nodes.Running(id) })
}

// Settle waits until the cluster has come to terms with its faults: the ISR of
// each partition is exactly its replicas that are running and not isolated.
// That takes a majority of such nodes.
func (c *Cluster) Settle(ctx context.Context) error {
	var healthy []int32
	err := c.nodes.Await(ctx, func() []int32 { healthy = c.healthy(); return healthy }, func(view *quorum.View) bool {
		for _, p := range view.Partitions() {
			if slices.ContainsFunc(p.Replicas, func(id int32) bool { return slices.Contains(healthy, id) != slices.Contains(p.ISR, id) }) {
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

// Leader waits until a partition is led by a node that is running and not
// isolated, and all such nodes know it. It returns that node.
func (c *Cluster) Leader(ctx context.Context, topic string, partition int) (node int, err error) {
	var healthy, named []int32
	err = c.nodes.Await(ctx, func() []int32 { healthy, named = c.healthy(), nil; return healthy }, func(view *quorum.View) bool {
		leader := int32(0) // for a partition that does not exist
		if t := view.Topics[topic]; t != nil && partition >= 0 && partition < len(t.Partitions) {
			leader = t.Partitions[partition].Leader
		}
		named = append(named, leader)
		return leader == named[0] && (leader == 0 || slices.Contains(healthy, leader))
	})
	if err == nil && named[0] == 0 {
		err = kafka.UnknownTopicOrPartition
	}
	if err != nil {
		return 0, fmt.Errorf("find the leader of partition %d of %q: %w", partition, topic, err)
	}
	return int(named[0]), nil
}

// Coordinator is Leader for the node that coordinates a group.
func (c *Cluster) Coordinator(ctx context.Context, groupID string) (node int, err error) {
	return c.Leader(ctx, controller.OffsetsTopic, int(controller.ShardOf(groupID)))
}

// TransactionCoordinator is Leader for the node that coordinates a transactional id.
func (c *Cluster) TransactionCoordinator(ctx context.Context, transactionalID string) (node int, err error) {
	return c.Leader(ctx, controller.TransactionsTopic, int(controller.ShardOf(transactionalID)))
}
