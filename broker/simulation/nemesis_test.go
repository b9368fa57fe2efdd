package simulation_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/quorum"
)

type faultKind struct {
	name   string
	weight int
	// fits is nil if any setting will do.
	fits   func(setting) bool
	inject func(strike)
}

const lostFile = "lost file"

func replicated(s setting) bool { return s.Nodes > 1 }
func durable(s setting) bool    { return !s.NoSync }

var faultKinds = []*faultKind{
	{"kill", 3, nil, strike.kill},
	{"kill all", 1, nil, strike.killAll},
	{"graceful stop", 2, nil, strike.stopNode},
	{"power loss", 3, func(s setting) bool { return durable(s) || replicated(s) }, strike.losePower},
	{"power loss of all", 2, durable, strike.loseAllPower},
	{"wipe", 1, replicated, strike.wipe},
	{"damage", 2, replicated, strike.damage},
	{lostFile, 1, replicated, strike.loseFile},
	{"full disk", 2, nil, strike.fillDisk},
	{"failing disk", 2, func(s setting) bool { return durable(s) || replicated(s) }, strike.failDisk},
	{"slow follower", 2, replicated, strike.slowFollower},
	{"slow sync", 2, durable, strike.slowSync},

	{"isolation", 3, replicated, strike.isolate},
	{"one-way isolation", 2, replicated, strike.isolateOneWay},
	{"cut between two nodes", 1, replicated, strike.cutPair},
	{"slow network", 1, nil, strike.slowNetwork},
	{"late request between nodes", 1, replicated, strike.latePeerRequest},
	{"client link cut", 3, nil, strike.cutClient},
	{"late client request", 3, nil, strike.lateRequest},
	{"dropped acks", 2, nil, strike.dropAcks},

	{"producer crash", 2, nil, strike.crashProducer},
	{"consumer crash", 2, nil, strike.crashConsumer},
	{"consumer restart", 1, nil, strike.restartConsumer},
	{"visiting consumer", 2, nil, strike.visit},
	{"frozen consumer", 2, nil, strike.freezeConsumer},
	{"twin transactor", 1, func(s setting) bool { return s.Transactors > 0 }, strike.twin},
}

// strike is a fault under way. Its methods return once the fault has ended.
type strike struct {
	*world
	fault
	dice dice
	ctx  context.Context
}

// injectFaults returns once all have ended.
func (w *world) injectFaults(ctx context.Context) {
	var strikes sync.WaitGroup
	defer strikes.Wait()
	for i, f := range w.faults {
		strikes.Go(func() {
			time.Sleep(f.at)
			s := strike{w, f, newDice(w.Seed, uint64(1+i)), ctx}
			s.bide()
			f.kind.inject(s)
		})
	}
}

// bide waits for a telling moment: often the metadata has just changed, and mostly writes are in flight.
func (s strike) bide() {
	if view := s.view(); s.dice.percent(35) && view != nil {
		select {
		case <-view.Outdated():
		case <-time.After(s.Session / 2):
		}
	}
	if s.dice.percent(75) {
		s.stir()
	}
	time.Sleep(s.dice.span(s.Latency, 20*s.Latency+2*s.SyncTime))
}

// count notes that the fault has really happened.
func (s strike) count(detail string) {
	s.remark("nemesis", fmt.Sprintf("%s: %s, for %v", s.kind.name, detail, s.For))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.injected[s.kind.name]++
}

// view returns what some running node knows, or nil.
func (w *world) view() (found *quorum.View) {
	for _, m := range w.machines {
		if n := w.cluster.Node(m.id); n != nil && n.View().Topics[orders] != nil && (found == nil || found.Adrift) {
			found = n.View()
		}
	}
	return found
}

// target is the node that the fault is aimed at, or any if none has that role.
func (s strike) target() *machine {
	id, view := int32(controller.NoLeader), s.view()
	fallback, partition, client := oneOf(s.dice, s.machines...), s.dice.IntN(s.Partitions), oneOf(s.dice, s.roles...)
	if view == nil {
		return fallback
	}
	switch p := view.Topics[orders].Partitions[partition]; s.aim {
	case theLeader:
		id = p.Leader
	case aFollower:
		id = p.Replicas[(slices.Index(p.Replicas, p.Leader)+1)%len(p.Replicas)]
	case theController:
		id = view.Controller
	case theCoordinator:
		id = view.Topics[controller.OffsetsTopic].Partitions[controller.ShardOf(s.consumer().group)].Leader
	case theTransactor:
		id = view.Topics[controller.TransactionsTopic].Partitions[controller.ShardOf(client.name)].Leader
	}
	if id == controller.NoLeader {
		return fallback
	}
	return s.machines[id-1]
}

func (s strike) fragile() *machine { return s.machines[s.Fragile-1] }

// targetToLoseUnsynced is target, but for a cluster that vouches for what it has not synced.
func (s strike) targetToLoseUnsynced() *machine {
	if s.NoSync {
		return s.fragile()
	}
	return s.target()
}

func (s strike) pick(want func(*role) bool) *role {
	return oneOf(s.dice, slices.DeleteFunc(slices.Clone(s.roles), func(r *role) bool { return !want(r) })...)
}

func (s strike) consumer() *role { return s.pick(func(r *role) bool { return r.group != "" }) }
