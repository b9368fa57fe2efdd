package controller

import "cmp"

// Registration is one run of a node.
type Registration struct {
	Node  int32
	Epoch int64
}

// Register announces a new run of a node, and ends the last.
type Register struct {
	// Replaces has the node's present broker epoch, or 0. It keeps a delayed
	// command of an old run from displacing a newer one.
	Replaces    Registration
	Incarnation string
	Address
	// Unsure means that any of the node's logs may have lost its tail.
	Unsure bool
	// Lossy lists single logs that have or may have.
	Lossy []PartitionID `json:",omitempty"`
}

func (e editor) register(r *Register, epoch int64) {
	node := r.Replaces.Node
	if old := e.Brokers[node]; old.Epoch != r.Replaces.Epoch || old.Incarnation == r.Incarnation {
		return
	}
	e.ClusterID = cmp.Or(e.ClusterID, r.Incarnation)
	e.Brokers[node] = Broker{Epoch: epoch, Incarnation: r.Incarnation, Address: r.Address}
	lossy := map[PartitionID]bool{}
	for _, id := range r.Lossy {
		lossy[id] = true
	}
	e.editAll(node, func(id PartitionID, t *Topic, p *Partition) bool {
		p.drop(t, node)
		if r.Unsure || lossy[id] {
			p.doubt(node)
		}
		return true
	})
}

func (e editor) fence(r Registration) {
	if !e.Current(r.Node, r.Epoch) {
		return
	}
	e.setFenced(r.Node, true)
	e.editAll(r.Node, func(_ PartitionID, t *Topic, p *Partition) bool {
		p.drop(t, r.Node)
		e.elect(t, p) // which may have been waiting for this node's report
		return true
	})
}

func (e editor) unfence(r Registration) {
	if b, ok := e.Brokers[r.Node]; ok && b.Epoch == r.Epoch {
		e.setFenced(r.Node, false)
	}
}

func (e editor) setFenced(node int32, fenced bool) {
	b := e.Brokers[node]
	b.Fenced = fenced
	e.Brokers[node] = b
}
