package main

import (
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"
)

// planner draws faults. They depend on the seed alone.
type planner struct {
	*rig
	*rand.Rand
	// deck holds the classes that are yet to come, so that a short run has them all.
	deck []fault
}

const (
	brokerKind   = "broker"
	clientKind   = "client"
	peerLinkKind = "node link"
	nodeLinkKind = "client link"
	dbLinkKind   = "database link"
)

func (r *rig) planner() *planner { return &planner{rig: r, Rand: rand.New(rand.NewPCG(r.seed, 0))} }

func pick[T any](p *planner, from []T) T { return from[p.IntN(len(from))] }

func (p *planner) between(least, most time.Duration) time.Duration {
	return least + time.Duration(p.Int64N(int64(most-least)))
}

func (p *planner) withStores() []*process {
	return slices.DeleteFunc(slices.Clone(p.processes), func(p *process) bool { return p.toStores == nil })
}

func (p *planner) deal() fault {
	if len(p.deck) == 0 {
		add := func(kind string, harms []harm) {
			for _, h := range harms {
				p.deck = append(p.deck, fault{harm: h, kind: kind})
			}
		}
		add(brokerKind, signalHarms)
		for range 3 { // there are more of them
			add(clientKind, signalHarms)
		}
		add(peerLinkKind, cableHarms)
		add(nodeLinkKind, cableHarms)
		if len(p.withStores()) > 0 {
			add(dbLinkKind, cableHarms)
		}
		p.Shuffle(len(p.deck), func(i, j int) { p.deck[i], p.deck[j] = p.deck[j], p.deck[i] })
	}
	f := p.deck[0]
	p.deck = p.deck[1:]
	return f
}

// aim chooses the victims of f, and their cables.
func (p *planner) aim(f *fault) {
	switch f.kind {
	case brokerKind:
		if f.victims = []*process{pick(p, p.brokers())}; p.IntN(8) == 0 {
			f.victims = p.brokers()
		}
	case clientKind:
		f.victims = []*process{pick(p, p.clients())}
	case dbLinkKind:
		f.victims = []*process{pick(p, p.withStores())}
		f.cables = f.victims[0].toStores
	case peerLinkKind:
		node := pick(p, p.brokers())
		var incoming []*cable
		for _, peer := range p.brokers() {
			incoming = append(incoming, slices.DeleteFunc(slices.Clone(peer.toNodes), func(c *cable) bool { return !slices.Contains(node.inbound, c) })...)
		}
		both := slices.Concat(node.toNodes, incoming)
		withOnePeer := []*cable{node.toNodes[0], incoming[0]}
		f.victims, f.cables = []*process{node}, pick(p, [][]*cable{both, both, node.toNodes, incoming, withOnePeer})
	case nodeLinkKind:
		if p.IntN(2) == 0 { // one node, for all clients
			node := p.IntN(nodes)
			f.victims = p.brokers()[node : node+1]
			for _, client := range p.clients() {
				f.cables = append(f.cables, client.toNodes[node])
			}
		} else { // one client, for all nodes
			f.victims = []*process{pick(p, slices.DeleteFunc(slices.Clone(p.clients()), func(p *process) bool { return p.spec.Role == checkout }))}
			f.cables = f.victims[0].toNodes
		}
	}
}

// harsh draws faults of every class, which overlap.
func (p *planner) harsh(length time.Duration) []fault {
	var faults []fault
	for at := time.Duration(0); at < length; at += p.between(100*time.Millisecond, 1400*time.Millisecond) {
		f := p.deal()
		p.aim(&f)
		longest := pick(p, []time.Duration{300 * time.Millisecond, 2 * time.Second, 5 * time.Second})
		f.start, f.length = at, min(p.between(longest/3, longest), length-at+time.Second/2)
		faults = append(faults, f)
	}
	return faults
}

// mild draws one fault at a time. It restarts only the last node and the second
// process of a role, so that the others live long enough to show a leak.
func (p *planner) mild(length time.Duration) []fault {
	spare := slices.DeleteFunc(slices.Clone(p.clients()), func(p *process) bool { return !strings.HasSuffix(p.spec.Name, "2") })
	var faults []fault
	for at := time.Duration(0); at < length; at += p.between(time.Second, 3*time.Second) {
		f := p.deal()
		p.aim(&f)
		switch {
		case f.signal == 0, f.signal == syscall.SIGSTOP:
		case f.kind == brokerKind:
			f.victims = p.brokers()[nodes-1:]
		default:
			f.victims = []*process{pick(p, spare)}
		}
		f.start, f.length = at, p.between(100*time.Millisecond, time.Second)
		faults = append(faults, f)
	}
	return faults
}
