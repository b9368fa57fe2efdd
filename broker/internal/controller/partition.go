package controller

import (
	"maps"
	"slices"
)

// Partition says who holds a partition and who may lead it. Its slices and map
// are shared between images, and are replaced rather than changed.
type Partition struct {
	// Replicas is in order of preference for the lead.
	Replicas []int32
	ISR      []int32
	// Eligible lists those that left the ISR while it was too small for the high
	// watermark to move. They hold all that was acknowledged.
	Eligible []int32
	// Unsure lists those that would be eligible, had they not lost data since.
	Unsure []int32

	Leader      int32
	LeaderEpoch int32
	// Epoch rises with every change.
	Epoch int32

	// Reports holds what the live replicas have, while there is no leader.
	Reports map[int32]LogState
}

func without(nodes []int32, node int32) []int32 {
	return slices.DeleteFunc(slices.Clone(nodes), func(n int32) bool { return n == node })
}

func with(nodes []int32, node int32) []int32 { return append(without(nodes, node), node) }

func (p *Partition) setISR(t *Topic, isr []int32) {
	if len(isr) >= t.MinISR {
		p.Eligible, p.Unsure = nil, nil
	} else {
		for _, node := range p.ISR {
			p.Eligible = with(p.Eligible, node)
		}
		for _, node := range isr {
			p.Eligible, p.Unsure = without(p.Eligible, node), without(p.Unsure, node)
		}
	}
	p.ISR = isr
	p.Epoch++
}

func (p *Partition) setLeader(node int32) {
	p.Leader, p.Reports = node, nil
	p.LeaderEpoch++
	p.Epoch++
}

// drop takes a node out of the ISR, and passes on the lead if it had that.
func (p *Partition) drop(t *Topic, node int32) {
	p.setISR(t, without(p.ISR, node))
	if p.Reports != nil {
		p.Reports = maps.Clone(p.Reports)
		delete(p.Reports, node)
	}
	if p.Leader != node {
		return
	}
	next := int32(NoLeader)
	if i := slices.IndexFunc(p.Replicas, func(n int32) bool { return slices.Contains(p.ISR, n) }); i >= 0 {
		next = p.Replicas[i]
	}
	p.setLeader(next)
}

// doubt notes that a node, which has been dropped, may have lost data.
func (p *Partition) doubt(node int32) {
	if slices.Contains(p.Eligible, node) {
		p.Eligible, p.Unsure = without(p.Eligible, node), with(p.Unsure, node)
	}
}
