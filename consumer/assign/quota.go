package assign

import (
	"math"
	"slices"
)

// setQuotas decides how many partitions each seat gets, as a flow of least cost
// from members to pools. In each round every member that can takes one more,
// if need be from a member that then takes one elsewhere; that makes the shares
// as even as they can be. A partition that the member did not own costs 1, and
// cheaper chains go first; that makes the moves as few as they can be.
func setQuotas(members int, pools []*pool) {
	n := newNetwork(members, pools)
	var active []int
	for member := range members {
		active = append(active, member)
	}
	for len(active) > 0 {
		waiting := slices.Clone(active)
		active = active[:0]
		// Those left waiting have no chain to a spare partition, and never will.
		for len(waiting) > 0 && n.measure(waiting) {
			waiting = slices.DeleteFunc(waiting, func(member int) bool {
				served := n.nodes[member].distance == 0 && n.push(member)
				if served {
					active = append(active, member)
				}
				return served
			})
		}
		slices.Sort(active)
	}
}

const unreached = math.MaxInt

type network struct {
	nodes   []node // the members, then the pools
	nearest int    // the least distance of a pool with a spare partition
}

type node struct {
	arcs  []arc
	spare int // partitions of a pool that are in no quota yet

	distance int  // the cost of the cheapest chain from a waiting member
	tried    int  // arcs[:tried] have led nowhere since measure
	busy     bool // in measure's queue, or on the chain that push is following
}

// arc raises a seat's quota when it leads to the pool, and lowers it when it
// leads back to the member.
type arc struct {
	to     int
	seat   *seat
	change int
}

func (a arc) cost() (cost int, open bool) {
	after := a.seat.quota + a.change
	if max(a.seat.quota, after) > len(a.seat.owned) {
		cost = a.change
	}
	return cost, after >= 0
}

func newNetwork(members int, pools []*pool) *network {
	nodes := make([]node, members+len(pools))
	for i, p := range pools {
		at := members + i
		nodes[at].spare = len(p.partitions)
		for j := range p.seats {
			s := &p.seats[j]
			nodes[s.member].arcs = append(nodes[s.member].arcs, arc{to: at, seat: s, change: +1})
			nodes[at].arcs = append(nodes[at].arcs, arc{to: s.member, seat: s, change: -1})
		}
	}
	return &network{nodes: nodes}
}

// measure sets the distances, by Bellman and Ford's method, and reports whether
// any of the waiting members can reach a spare partition.
func (n *network) measure(waiting []int) bool {
	for i := range n.nodes {
		n.nodes[i].distance, n.nodes[i].tried = unreached, 0
	}
	for _, member := range waiting {
		n.nodes[member].distance, n.nodes[member].busy = 0, true
	}
	n.nearest = unreached
	for queue := slices.Clone(waiting); len(queue) > 0; queue = queue[1:] {
		from := &n.nodes[queue[0]]
		from.busy = false
		if from.spare > 0 {
			n.nearest = min(n.nearest, from.distance)
		}
		for _, a := range from.arcs {
			to := &n.nodes[a.to]
			if cost, open := a.cost(); open && from.distance+cost < to.distance {
				to.distance = from.distance + cost
				if !to.busy {
					to.busy, queue = true, append(queue, a.to)
				}
			}
		}
	}
	return n.nearest != unreached
}

// push follows a cheapest chain from a node to a spare partition and shifts the
// quotas along it. It reports whether it found one.
func (n *network) push(at int) bool {
	from := &n.nodes[at]
	if from.spare > 0 && from.distance == n.nearest {
		from.spare--
		return true
	}
	from.busy = true
	defer func() { from.busy = false }()
	for ; from.tried < len(from.arcs); from.tried++ {
		a := from.arcs[from.tried]
		to := &n.nodes[a.to]
		if cost, open := a.cost(); open && !to.busy && from.distance+cost == to.distance && n.push(a.to) {
			a.seat.quota += a.change
			return true
		}
	}
	return false
}
