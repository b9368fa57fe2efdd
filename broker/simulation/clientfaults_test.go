package simulation_test

import (
	"time"

	"github.com/onceward/onceward/broker/internal/memnet"
)

func (s strike) replace(r *role, end func(*life)) {
	if l := r.withdraw(); l != nil {
		s.count(l.name)
		end(l)
		time.Sleep(s.For)
		r.spawn()
	}
}

func (s strike) crashClient(r *role) { s.replace(r, func(l *life) { l.crash(s.dice.percent(30)) }) }

func (s strike) crashProducer() { s.crashClient(s.pick(func(r *role) bool { return r.sendsOrders })) }
func (s strike) crashConsumer() { s.crashClient(s.consumer()) }

func (s strike) restartConsumer() { s.replace(s.consumer(), (*life).stop) }

// twin starts a transactional producer while the last with its id still runs.
func (s strike) twin() {
	r := s.pick(func(r *role) bool { return r.sendsOrders && r.transactional })
	if l := r.withdraw(); l != nil {
		s.count(l.name)
		r.spawn()
		time.Sleep(s.For)
		l.crash(false)
	}
}

func (s strike) visit() {
	r := s.consumer()
	s.count(r.group)
	s.host(r)
}

// host has one more member join r's group for a while, and reports whether it got in.
func (s strike) host(r *role) (joined bool) {
	visitor := r.visitor()
	defer visitor.retire()
	l := visitor.spawn()
	for deadline := time.Now().Add(2 * time.Second); !joined && time.Now().Before(deadline); time.Sleep(50 * ms) {
		c := l.member.Load()
		joined = c != nil && c.Health().Err == nil
	}
	s.stir()
	time.Sleep(s.For / 2)
	return joined
}

// freezeConsumer stops a member's handlers and its network past its session, as SIGSTOP would.
func (s strike) freezeConsumer() {
	r := s.consumer()
	s.For += 2 * s.Patience
	r.freeze(s.For)
	s.stir()
	time.Sleep(s.dice.span(s.Latency, 40*s.Latency+4*s.SyncTime))
	s.disturb(r.name, memnet.Rule{Between: func(from, _ string) bool { return r.owns(from) }, HoldRequests: true, HoldReplies: true}, memnet.DeliverAwaited)
}
