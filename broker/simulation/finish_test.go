package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/consumer"
)

// until returns the last error of reached, if ctx ends before there is none.
func until(ctx context.Context, reached func() error) error {
	for {
		if err := reached(); err == nil || ctx.Err() != nil {
			return err
		}
		sleep(ctx, 100*ms)
	}
}

// finish demands progress: each producer has a new order confirmed, and all its
// old ones; each group commits all; each replica catches up; no transaction stays
// open, and no deleted topic on a disk.
func (w *world) finish(ctx context.Context) error {
	for _, r := range w.roles {
		if r.group == "" && !strings.HasPrefix(r.name, "observer") {
			select {
			case <-r.done:
			case <-ctx.Done():
				return fmt.Errorf("%s has not finished", r.name)
			}
		}
	}
	if err := until(ctx, func() error { return w.settled(orders) }); err != nil {
		return err
	}
	for _, group := range w.groups() {
		if err := w.awaitGroup(ctx, group); err != nil {
			return err
		}
	}
	for _, r := range w.roles {
		r.retire()
	}
	return until(ctx, func() error { return errors.Join(w.mended(), w.settled(""), w.tidy()) })
}

// mended returns nil once the scrub has made up for lost files. It mends an old segment only in a round in which it reaches a peer.
func (w *world) mended() error {
	if w.injected[lostFile] == 0 || w.injected["damage"] > 0 { // of which it may know nothing until the next day
		return nil
	}
	n := w.cluster.Node(w.Fragile)
	if n == nil {
		return errors.New("the fragile node is down")
	}
	for _, t := range n.View().SortedTopics() {
		for i := range t.Partitions {
			if r := n.Replica(controller.PartitionID{Topic: t.ID, Index: int32(i)}); r != nil {
				if _, err := readReplica(r, r.Extent().End); errors.As(err, new(*log.DamageError)) {
					return err
				}
			}
		}
	}
	return nil
}

func (w *world) groups() (groups []string) {
	for _, r := range w.roles {
		if r.group != "" && !slices.Contains(groups, r.group) {
			groups = append(groups, r.group)
		}
	}
	return groups
}

func (w *world) onlooker(group string) consumer.Config {
	return consumer.Config{Brokers: w.cluster.Addrs(), Dialer: w.outside, GroupID: group, Topics: []string{orders}, Logger: w.logger("outside")}
}

func (w *world) awaitGroup(ctx context.Context, group string) error {
	c, err := consumer.New(w.onlooker(group))
	if err != nil {
		return err
	}
	var behind error
	return errors.Join(until(ctx, func() error {
		lags, err := c.Lag(ctx)
		if err != nil {
			return errors.Join(behind, err)
		}
		behind = nil
		for _, lag := range lags {
			if lag > 0 {
				behind = fmt.Errorf("group %s is behind by %v", group, lags)
			}
		}
		return behind
	}), c.Close())
}

// settled returns nil once every replica of the topics with a prefix is in sync, and has no open transaction.
func (w *world) settled(prefix string) error {
	for _, m := range w.machines {
		n := w.cluster.Node(m.id)
		if err := m.failure(); err != nil || n == nil || !n.In(n.View().Image) || n.View().Topics[orders] == nil {
			return errors.Join(fmt.Errorf("%s takes no part", m.name), err)
		}
		for _, t := range n.View().SortedTopics() {
			for i, p := range t.Partitions {
				if !strings.HasPrefix(t.Name, prefix) || !slices.Contains(p.Replicas, m.id) {
					continue
				}
				if len(p.ISR) < len(p.Replicas) {
					return fmt.Errorf("%s/%d has only %v in sync", t.Name, i, p.ISR)
				}
				id := controller.PartitionID{Topic: t.ID, Index: int32(i)}
				leader := w.cluster.Node(p.Leader)
				if leader == nil || leader.Replica(id) == nil {
					return fmt.Errorf("%s/%d has no leader", t.Name, i)
				}
				if own, led := n.Replica(id).Extent(), leader.Replica(id).Extent(); own.End != led.End || led.Stable != led.End {
					return fmt.Errorf("%s/%d is %+v at its leader, and %+v at %s", t.Name, i, led, own, m.name)
				}
			}
		}
	}
	return nil
}

// describe gives each node's idea of the cluster.
func (w *world) describe() string {
	var b strings.Builder
	for _, m := range w.machines {
		n := w.cluster.Node(m.id)
		if n == nil {
			fmt.Fprintf(&b, "%s is down\n", m.name)
			continue
		}
		view := n.View()
		fmt.Fprintf(&b, "%s: controller %d, adrift %t, registered %t, failure %v, nodes %+v\n", m.name, view.Controller, view.Adrift, n.In(view.Image), m.failure(), view.Brokers)
		for _, t := range view.SortedTopics() {
			for i, p := range t.Partitions {
				if r := n.Replica(controller.PartitionID{Topic: t.ID, Index: int32(i)}); r != nil && (r.Extent().End > 0 || len(p.ISR) < len(p.Replicas)) {
					fmt.Fprintf(&b, "\t%s/%d: %+v %+v\n", t.Name, i, r.Extent(), p)
				}
			}
		}
	}
	return b.String()
}
