// Package group coordinates consumer groups by Kafka's classic protocol, and
// keeps their members and offsets in a replicated topic.
//
// group.go, join.go and sync.go decide on membership, without I/O. A shard (shard.go) is
// one partition of the offsets topic, a term (term.go) its leadership by this node, and
// the ledger (ledger.go) what its records (records.go) add up to. The Coordinator joins them.
package group

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/beat"
	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/broker/internal/statelog"
	"github.com/onceward/onceward/internal/record"
)

const (
	// MaxMetadata is the most bytes of metadata with one offset, as in Kafka.
	MaxMetadata = 4096

	maxGroupID = 255
)

// Coordinator serves the groups whose partition this node leads.
type Coordinator struct {
	// Rules must be set before the first call.
	Rules Rules

	shards [controller.Shards]shard
	pacer  beat.Pacer

	storing sync.WaitGroup
	closed  context.Context
	close   context.CancelFunc
}

// New takes a function that returns this node's replica of a partition of the offsets topic, or nil.
func New(find func(index int32) *replica.Partition, logger *slog.Logger) *Coordinator {
	c := &Coordinator{pacer: beat.NewPacer()}
	c.closed, c.close = context.WithCancel(context.Background())
	for i := range c.shards {
		c.shards[i].find, c.shards[i].logger = func() *replica.Partition { return find(int32(i)) }, logger
	}
	return c
}

// Run loads groups and expires their members until ctx ends.
func (c *Coordinator) Run(ctx context.Context, tick time.Duration, image func() *controller.Image) {
	for ctx.Err() == nil {
		loading, calm := false, true
		for i := range c.shards {
			more, quiet := c.shards[i].tick(image(), time.Now(), (beat.Ticks+1)*tick)
			loading, calm = loading || more, calm && quiet
		}
		if !loading {
			c.pacer.Wait(ctx, tick, calm)
		}
	}
}

// Stir tells Run that leaders may have changed.
func (c *Coordinator) Stir() { c.pacer.Stir() }

// Close ends what earlier calls left running. No call may follow.
func (c *Coordinator) Close() {
	c.close()
	c.storing.Wait()
}

// with calls act on a group under its shard's lock. An unknown group is made for the call.
func (c *Coordinator) with(id string, act func(s *shard, g *entry, now time.Time) error) error {
	if len(id) > maxGroupID {
		return kafka.InvalidGroupId
	}
	s := &c.shards[controller.ShardOf(id)]
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	t, err := s.ready(now)
	if err != nil {
		return err
	}
	g := t.groups[id]
	if g == nil {
		g = &entry{group: newGroup(), id: id}
	}
	defer func() {
		if t.keep(g, now); g.changing() {
			c.pacer.Stir()
		}
	}()
	return act(s, g, now)
}

// withNamed is with for requests to which Kafka denies the empty id. It may still have offsets.
func (c *Coordinator) withNamed(id string, act func(s *shard, g *entry, now time.Time) error) error {
	if id == "" {
		return kafka.InvalidGroupId
	}
	return c.with(id, act)
}

// Join returns where its one answer will arrive.
func (c *Coordinator) Join(id string, j Join) <-chan Joined {
	reply := make(chan Joined, 1)
	result := reply
	if j.rules = c.Rules; id != "" && !j.sessionAllowed() {
		reply <- Joined{Err: kafka.InvalidSessionTimeout, MemberID: j.MemberID}
		return reply
	}
	err := c.withNamed(id, func(s *shard, g *entry, now time.Time) error {
		if g.empty() && len(s.term.active) >= maxActive || !s.term.hasRoom(g) {
			return kafka.PolicyViolation
		}
		if j.MemberID == "" {
			s.term.list(g, now) // as Kafka does, even if it refuses the member
		} else if !g.listed {
			return kafka.UnknownMemberId
		}
		answer := make(chan Joined, 1)
		if result = answer; !g.join(j, fmt.Sprintf("%.100s-%s", j.ClientID, rand.Text()), answer, now) {
			return nil
		}
		// Under a coordinator that had not heard of its new id, the member would be fenced.
		receipt, err := s.term.Write(nil, groupRecord(id, g.group, now))
		if result = reply; err == nil {
			c.storing.Go(func() {
				joined := <-answer
				if err := statelog.Await(c.closed, receipt); err != nil {
					joined = Joined{Err: err}
				}
				reply <- joined
			})
		}
		return err
	})
	if err != nil {
		reply <- Joined{Err: err, MemberID: j.MemberID}
	}
	return result
}

// Sync returns where its one answer will arrive. Assignments are replicated
// first, so that a new coordinator knows who owns what.
func (c *Coordinator) Sync(id string, req Sync) <-chan Synced {
	reply := make(chan Synced, 1)
	err := c.withNamed(id, func(s *shard, g *entry, now time.Time) error {
		if !g.sync(req, reply, now) {
			return nil
		}
		receipt, err := s.term.Write(nil, groupRecord(id, g.group, now))
		if err != nil {
			g.stored(req.Generation, err, now)
			return nil
		}
		c.storing.Go(func() {
			err := statelog.Await(c.closed, receipt)
			s.mu.Lock()
			defer s.mu.Unlock()
			g.stored(req.Generation, err, time.Now())
		})
		return nil
	})
	if err != nil {
		reply <- Synced{Err: err}
	}
	return reply
}

// Heartbeat keeps a member in its group, and tells it of a rebalance.
func (c *Coordinator) Heartbeat(id string, who Identity) error {
	return c.withNamed(id, func(_ *shard, g *entry, now time.Time) error { return g.heartbeat(who, now) })
}

// Leave removes a member.
func (c *Coordinator) Leave(id string, who Identity) error {
	return c.withNamed(id, func(_ *shard, g *entry, now time.Time) error { return g.leave(who, now) })
}

// Commit writes offsets, all or none, and returns a function that waits for their replication.
// in is nil outside a transaction.
func (c *Coordinator) Commit(id string, who Identity, in *statelog.Writer, commits []Commit) (wait func(context.Context) error) {
	var receipt *replica.Receipt
	err := c.with(id, func(s *shard, g *entry, now time.Time) (err error) {
		if id == "" && in != nil {
			return kafka.InvalidGroupId
		}
		if !g.listed && who.Generation >= 0 {
			return kafka.IllegalGeneration
		}
		if err := g.mayCommit(who, in != nil, now); err != nil || len(commits) == 0 {
			return err
		}
		if !s.term.hasRoom(g) || !s.term.ledger.admits(id, commits) {
			return kafka.PolicyViolation
		}
		records := make([]*record.Record, len(commits))
		for i, commit := range commits {
			records[i] = offsetRecord(id, commit, now)
		}
		if receipt, err = s.term.Write(in, records...); err == nil {
			g.committed = receipt
			s.term.list(g, now)
		}
		return err
	})
	return func(ctx context.Context) error {
		if receipt == nil {
			return err
		}
		return statelog.Await(ctx, receipt)
	}
}

// Offsets returns all that the group has committed, and the partitions for which a transaction is open.
func (c *Coordinator) Offsets(id string) (offsets map[TopicPartition]Offset, unstable map[TopicPartition]bool, err error) {
	err = c.with(id, func(s *shard, _ *entry, _ time.Time) error {
		if err := s.term.catchUp(); err != nil {
			return err
		}
		offsets, unstable = maps.Clone(s.term.ledger.offsets[id]), s.term.ledger.unstable(id)
		return nil
	})
	return offsets, unstable, err
}
