package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/producer"
)

const (
	chaosRounds  = 3
	resendEvery  = 20 // orders
	acksPerRound = 2
)

// faults counts what has really happened.
type faults struct {
	kills              atomic.Int64
	consumers, mailers crashes
}

// round is a share of the orders. Faults strike in its second half, and no timer
// is involved, so each of them happens however short or quick the run is.
type round struct {
	before []entry
	after  []entry // with faults on never empty, as it ends with the resends
}

func (r round) faulty() bool { return len(r.after) > 0 }

func plan(orders []entry, chaos bool) (rounds []round) {
	if !chaos {
		return []round{{before: orders}}
	}
	n := min(chaosRounds, len(orders))
	for i := range n {
		share := orders[i*len(orders)/n : (i+1)*len(orders)/n]
		r := round{before: share[:len(share)/2], after: slices.Clone(share[len(share)/2:])}
		for j := 0; j < len(share); j += resendEvery {
			r.after = append(r.after, share[j])
		}
		rounds = append(rounds, r)
	}
	return rounds
}

func (s *shop) sendRound(ctx context.Context, p *producer.Producer, r round) error {
	if r.faulty() && s.embedded != nil {
		s.embedded.DropAcks(acksPerRound)
	}
	earlier := s.tickets.progress().issued
	if err := s.send(ctx, p, r.before); err != nil {
		return err
	}
	// The faults should meet consumers that are at work.
	if err := s.tickets.awaitHandled(ctx, earlier+min(len(r.before), 1)); err != nil {
		return err
	}
	if r.faulty() {
		s.faults.consumers.due.Store(true)
	}
	send := s.send
	if r.faulty() && s.embedded != nil {
		send = s.sendThroughFailover
	}
	if err := send(ctx, p, r.after); err != nil {
		return err
	}
	if err := p.Flush(ctx); err != nil {
		return err
	}
	return s.tickets.awaitHandled(ctx, s.tickets.progress().issued)
}

// sendThroughFailover kills a leader while half of the orders are on their way,
// and restarts it only when its successor has stored the rest.
func (s *shop) sendThroughFailover(ctx context.Context, p *producer.Producer, orders []entry) error {
	half := len(orders) / 2
	victim, err := s.embedded.Leader(ctx, s.db.topic, partitionOf(orders[half]))
	if err != nil {
		return err
	}
	if err := s.send(ctx, p, orders[:half]); err != nil {
		return err
	}
	s.embedded.Kill(victim)
	s.faults.kills.Add(1)
	if err := s.send(ctx, p, orders[half:]); err != nil {
		return err
	}
	if err := p.Flush(ctx); err != nil {
		return err
	}
	return s.revive(ctx, victim)
}

func (s *shop) revive(ctx context.Context, victim int) error {
	if err := s.embedded.Restart(victim); err != nil {
		return fmt.Errorf("restart broker %d: %w", victim, err)
	}
	// The cluster can spare only one broker, so this one must catch up before the next dies.
	return s.embedded.Settle(ctx)
}

func partitionOf(e entry) int {
	numbers := make([]int, partitions)
	for i := range numbers {
		numbers[i] = i
	}
	return kafka.Murmur2Balancer{}.Balance(kafka.Message{Key: []byte(e.Customer)}, numbers...)
}
