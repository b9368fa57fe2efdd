package controller

import (
	"maps"
	"slices"
)

// Update is what a node has to say about its replicas. It learns the outcome
// from the image.
type Update struct {
	From    Registration
	ISRs    []ISRChange `json:",omitempty"`
	Reports []Report    `json:",omitempty"`
	// Failed lists replicas whose disk has lost data during this run.
	Failed []PartitionID `json:",omitempty"`
}

// Empty reports whether there is nothing to say.
func (u *Update) Empty() bool { return len(u.ISRs)+len(u.Reports)+len(u.Failed) == 0 }

// ISRChange is a leader's proposal. Whether granted or not, it is settled once
// the partition's epoch differs from Epoch.
type ISRChange struct {
	Partition PartitionID
	// Epoch is the partition's, and so implies the leader's.
	Epoch int32
	ISR   []Registration
}

// Report is a replica's state while its partition is offline.
type Report struct {
	Partition   PartitionID
	LeaderEpoch int32
	State       LogState
}

func (e editor) update(u *Update) {
	node := u.From.Node
	if b, ok := e.Brokers[node]; !ok || b.Epoch != u.From.Epoch {
		return
	}
	for _, id := range u.Failed {
		e.edit(id, func(t *Topic, p *Partition) bool {
			p.drop(t, node)
			p.doubt(node)
			// A new leader epoch voids the fetches and reports that the replica sent before.
			p.setLeader(p.Leader)
			return true
		})
	}
	for _, c := range u.ISRs {
		e.edit(c.Partition, func(t *Topic, p *Partition) bool { return e.changeISR(t, p, node, c) })
	}
	for _, r := range u.Reports {
		e.edit(r.Partition, func(t *Topic, p *Partition) bool {
			if p.Leader != NoLeader || p.LeaderEpoch != r.LeaderEpoch || !e.Live(node) || !slices.Contains(p.Replicas, node) {
				return false
			}
			reports := map[int32]LogState{}
			maps.Copy(reports, p.Reports)
			reports[node], p.Reports = r.State, reports
			e.elect(t, p)
			return true
		})
	}
}

func (e editor) changeISR(t *Topic, p *Partition, leader int32, c ISRChange) bool {
	if p.Leader != leader || p.Epoch != c.Epoch {
		return false
	}
	var isr []int32
	for _, node := range p.Replicas {
		if e.Live(node) && slices.Contains(c.ISR, Registration{node, e.Brokers[node].Epoch}) {
			isr = append(isr, node)
		}
	}
	if len(isr) == len(c.ISR) && slices.Contains(isr, leader) {
		p.setISR(t, isr)
	} else {
		p.Epoch++ // so that no delayed copy of the proposal can succeed
	}
	return true
}
