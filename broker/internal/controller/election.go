package controller

import (
	"cmp"
	"slices"

	"github.com/onceward/onceward/broker/internal/log"
)

// LogState is what a replica holds.
type LogState struct {
	End int64
	// Floor is an offset below which the replica knows all was acknowledged.
	// It is above End if the replica has lost some of that.
	Floor  int64
	Epochs log.Epochs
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
	if others := p.longestFirst(p.Replicas); !ok && t.Unclean && len(others) > 0 {
		winner, ok = others[0], true
		p.Eligible, p.Unsure = nil, nil // their logs need not match the winner's
	}
	if ok {
		// A log can be ahead of the metadata, if one of the two was restored.
		p.LeaderEpoch = max(p.LeaderEpoch, p.Reports[winner].Epochs.Last())
		p.setISR(t, []int32{winner})
		p.setLeader(winner)
	}
}

// cleanWinner finds a replica with all the acknowledged data that is left. An
// eligible one has it all. The unsure ones each had, so the longest has the
// most, and even one that left the ISR before may have more: without an eligible
// one, all must report. Epochs cannot rank them: a leader may acknowledge records of an old
// epoch while a stale replica ends in a newer one.
func (p *Partition) cleanWinner() (winner int32, ok bool) {
	eligible, unsure := p.longestFirst(p.Eligible), p.longestFirst(p.Unsure)
	if len(eligible) == 0 && len(p.Reports) < len(p.Replicas) {
		return 0, false
	}
	holders := slices.Concat(eligible, unsure)
	// The floors catch a replica that has lost data without knowing. Epochs come
	// first, but cannot be demanded, since a report has only the newest.
	for _, holds := range []func(s, other LogState) bool{LogState.matchesFloor, LogState.reachesFloor} {
		for _, node := range holders {
			winner = p.extend(node)
			if !slices.ContainsFunc(holders, func(other int32) bool { return !holds(p.Reports[winner], p.Reports[other]) }) {
				return winner, true
			}
		}
	}
	return 0, false
}

// longestFirst returns those of nodes that have reported.
func (p *Partition) longestFirst(nodes []int32) []int32 {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node int32) bool { _, ok := p.Reports[node]; return !ok })
	slices.SortStableFunc(nodes, func(a, b int32) int { return cmp.Compare(p.Reports[b].End, p.Reports[a].End) })
	return nodes
}

// extend returns a replica whose log continues node's, and so may have what that has lost.
func (p *Partition) extend(node int32) int32 {
	for _, other := range slices.Backward(p.Replicas) { // which leaves a tie to the preferred one
		if state, ok := p.Reports[other]; ok && state.continues(p.Reports[node]) {
			node = other
		}
	}
	return node
}

// continues reports whether prefix is the start, or the whole, of s.
func (s LogState) continues(prefix LogState) bool {
	return prefix.End == 0 || s.End >= prefix.End && s.Epochs.At(prefix.End-1) == prefix.Epochs.Last()
}

func (s LogState) reachesFloor(other LogState) bool { return s.End >= other.Floor }

func (s LogState) matchesFloor(other LogState) bool {
	last := min(other.Floor, other.End) - 1
	return s.reachesFloor(other) && s.Epochs.At(last) == other.Epochs.At(last)
}
