package node

import (
	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/replica"
)

// Replica returns nil unless the node has a replica of id.
func (n *Node) Replica(id controller.PartitionID) *replica.Partition { return n.replicas.Partition(id) }
