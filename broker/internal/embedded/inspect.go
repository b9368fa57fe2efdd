package embedded

import "github.com/onceward/onceward/broker/internal/node"

// Node returns the present run of a node, for a test to look into, or nil while it is stopped.
func (c *Cluster) Node(id int32) *node.Node {
	if r := c.run(id); r != nil {
		return r.Node
	}
	return nil
}
