package simulation_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/broker/internal/memnet"
)

func isNode(host string) bool { return strings.HasPrefix(host, "node-") }

func (s strike) disturb(detail string, r memnet.Rule, endings ...memnet.Ending) {
	f := s.network.Disturb(r)
	s.count(detail)
	s.stir()
	time.Sleep(s.For)
	f.End(oneOf(s.dice, endings...))
}

func (s strike) cutNodes(detail string, between func(from, to string) bool) {
	s.disturb(detail, memnet.Rule{
		Between:      func(from, to string) bool { return isNode(from) && between(from, to) },
		HoldRequests: true, HoldReplies: true,
	}, memnet.Deliver, memnet.Reset)
}

func (s strike) isolate() {
	node := s.target().name
	s.cutNodes(node, func(from, to string) bool { return from == node || to == node })
}

func (s strike) isolateOneWay() {
	if node := s.target().name; s.dice.percent(50) {
		s.cutNodes(node+" reaches no peer", func(from, _ string) bool { return from == node })
	} else {
		s.cutNodes("no peer reaches "+node, func(_, to string) bool { return to == node })
	}
}

func (s strike) cutPair() {
	m := s.target()
	a, b := m.name, s.machines[(int(m.id)+s.dice.IntN(s.Nodes-1))%s.Nodes].name
	s.cutNodes(a+" "+b, func(from, to string) bool { return from == a && to == b || from == b && to == a })
}

func (s strike) slowNetwork() {
	node, delay := s.target().name, s.dice.span(5*ms, 400*ms)
	s.disturb(fmt.Sprint(node, " by ", delay), memnet.Rule{
		Between: func(from, to string) bool { return from == node || to == node }, Delay: delay,
	}, memnet.Deliver)
}

func (s strike) cutClient() {
	r, node := oneOf(s.dice, s.roles...), oneOf(s.dice, "", s.target().name)
	rule := oneOf(s.dice, memnet.Rule{HoldRequests: true, HoldReplies: true}, memnet.Rule{HoldRequests: true}, memnet.Rule{HoldReplies: true})
	rule.Between = func(from, to string) bool { return r.owns(from) && strings.HasPrefix(to, node) }
	late := memnet.Deliver
	if r.commitsPlainly {
		late = memnet.DeliverAwaited
	}
	s.disturb(fmt.Sprintf("%s to %q, requests %t, replies %t", r.name, node, rule.HoldRequests, rule.HoldReplies), rule, late, memnet.Reset)
}

// strand catches the requests of a moment and resets their connections, so that
// their senders try again. It returns nil if there were none.
func (s strike) strand(from string, between func(from, to string) bool) *memnet.Fault {
	time.Sleep(s.dice.span(s.Latency, 30*ms)) // for a consumer to have something to commit
	f := s.network.Disturb(memnet.Rule{Between: between, HoldRequests: true, OnlyOpen: true})
	time.Sleep(s.dice.span(10*ms, 400*ms))
	if f.Sever() == 0 {
		f.End(memnet.DeliverAwaited)
		return nil
	}
	s.count("from " + from)
	return f
}

func (s strike) latePeerRequest() {
	node := s.target().name
	if f := s.strand(node, func(from, _ string) bool { return from == node }); f != nil {
		time.Sleep(s.For)
		f.End(memnet.Deliver)
	}
}

// lateRequest lets a plain commit arrive only after a rebalance. Within one
// generation nothing in Kafka's protocol keeps it from moving the offset back.
func (s strike) lateRequest() {
	r := s.pick(func(r *role) bool { return r.sendsOrders || r.group != "" })
	f := s.strand(r.name, func(from, _ string) bool { return r.owns(from) })
	if f == nil {
		return
	}
	ending := memnet.Deliver
	if s.stir(); !r.commitsPlainly {
		time.Sleep(s.For)
	} else if !s.host(r) {
		ending = memnet.DeliverAwaited
	}
	s.remark("nemesis", fmt.Sprintf("the requests from %s arrive: %t", r.name, ending == memnet.Deliver))
	f.End(ending)
	time.Sleep(300 * ms) // for the observer to look
}

func (s strike) dropAcks() {
	before := s.tap.dropped.Load()
	s.tap.dropping.Store(1 + s.dice.Int64N(5))
	s.stir()
	time.Sleep(s.For)
	if s.tap.dropping.Store(0); s.tap.dropped.Load() > before {
		s.count("has ended")
	}
}
