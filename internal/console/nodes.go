package console

import (
	"cmp"
	"maps"
	"slices"

	"github.com/onceward/onceward/internal/admin"
)

type status string

const (
	up status = "up"
	// silent is a node that the cluster lists, but that told the end of none of its logs.
	silent status = "no answer"
	down   status = "down"
)

type node struct {
	ID       int32  `json:"id"`
	Addr     string `json:"addr"` // empty if it was never seen up
	Status   status `json:"status"`
	Leads    int    `json:"leads"`
	Replicas int    `json:"replicas"`

	absences int // readings in a row that have not named it
}

// nodesOf adds to the nodes that the cluster lists those that it leaves out because they are
// down. One that holds no replica may have been retired, and goes after historyLength readings.
func nodesOf(r reading, before []node) []node {
	nodes := map[int32]node{}
	for _, n := range before {
		if n.absences < historyLength {
			nodes[n.ID] = node{ID: n.ID, Addr: n.Addr, Status: down, absences: n.absences + 1}
		}
	}
	for _, n := range r.cluster.Nodes {
		nodes[n.ID] = node{ID: n.ID, Addr: Shown(n.Addr), Status: up}
	}
	answered := map[int32]bool{}
	for _, t := range r.topics {
		for _, p := range t.Partitions {
			for _, held := range p.Replicas {
				n := cmp.Or(nodes[held.Node], node{ID: held.Node, Status: down})
				if n.Replicas, n.absences = n.Replicas+1, 0; p.Leader == n.ID {
					n.Leads++
				}
				nodes[n.ID], answered[n.ID] = n, answered[n.ID] || held.LogEnd != admin.Unknown
			}
		}
	}
	return convert(slices.Sorted(maps.Keys(nodes)), func(id int32) node {
		n := nodes[id]
		if n.Status == up && n.Replicas > 0 && !answered[id] {
			n.Status = silent
		}
		return n
	})
}
