package controller

import (
	"maps"
	"slices"

	"github.com/onceward/onceward/broker/internal/log"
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

// LogState is what a replica holds.
type LogState struct {
	End int64
	// Floor is an offset below which the replica knows all was acknowledged.
	// It is above End if the replica has lost some of that.
	Floor  int64
	Epochs log.Epochs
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

// AwaitsReports reports whether the partition is offline and a live replica
// has yet to say what it holds.
func (m *Image) AwaitsReports(p *Partition) bool {
	return p.Leader == NoLeader && slices.ContainsFunc(p.Replicas, func(node int32) bool {
		_, reported := p.Reports[node]
		return m.Live(node) && !reported
	})
}

// elect gives an offline partition a leader, if the reports allow.
func (m *Image) elect(t *Topic, p *Partition) {
	if p.Leader != NoLeader || m.AwaitsReports(p) {
		return
	}
	winner, ok := p.cleanWinner()
	if !ok && t.Unclean {
		winner, ok = p.longest(p.Replicas)
	}
	if ok {
		if !slices.Contains(p.Eligible, winner) && t.Unclean {
			p.Eligible, p.Unsure = nil, nil // their logs need not match the winner's
		}
		p.setISR(t, []int32{winner})
		p.setLeader(winner)
	}
}

// cleanWinner finds a replica with all the acknowledged data that is left.
// Every eligible or unsure replica once had it all, so the longest of those has
// the most. Epochs cannot rank them: a leader may acknowledge records of an old
// epoch while a stale replica ends in a newer one.
func (p *Partition) cleanWinner() (winner int32, ok bool) {
	reported := func(node int32) bool { _, ok := p.Reports[node]; return ok }
	missing := func(node int32) bool { return !reported(node) }
	if !slices.ContainsFunc(p.Eligible, reported) && (len(p.Eligible) > 0 || slices.ContainsFunc(p.Unsure, missing)) {
		return 0, false
	}
	holders := slices.Concat(p.Eligible, p.Unsure)
	if winner, ok = p.longest(holders); !ok {
		return 0, false
	}
	// Any log that continues the winner's is as good, and may have what it lost.
	// Going backwards leaves a tie to the preferred replica.
	for _, node := range slices.Backward(p.Replicas) {
		if state, ok := p.Reports[node]; ok && state.continues(p.Reports[winner]) {
			winner = node
		}
	}
	lacks := func(node int32) bool { return p.Reports[node].Floor > p.Reports[winner].End }
	return winner, !slices.ContainsFunc(holders, lacks)
}

func (p *Partition) longest(nodes []int32) (best int32, found bool) {
	for _, node := range nodes {
		if state, ok := p.Reports[node]; ok && (!found || state.End > p.Reports[best].End) {
			best, found = node, true
		}
	}
	return best, found
}

// continues reports whether prefix is the start, or the whole, of s.
func (s LogState) continues(prefix LogState) bool {
	return prefix.End == 0 || s.End >= prefix.End && s.Epochs.At(prefix.End-1) == prefix.Epochs.Last()
}
