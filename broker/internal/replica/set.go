// Package replica keeps a node's partitions: it leads some, follows others,
// and tells the controller what it sees.
//
// A Set has a Partition for each replica, and takes their roles from the controller's
// image. A leader appends, serves reads, and tracks its followers in an isr, from which
// the high watermark follows. For each peer, a fetcher pulls all that the peer leads.
// In the background, rounds sync the logs, and clean, scrub and mend them. A replica
// whose disk loses data fails: it stays idle until the controller has heard of that.
package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/broker/internal/beat"
	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/intake"
	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/peer"
)

// Config describes the node.
type Config struct {
	Self         int32
	Nodes        []int32
	FS           disk.FS
	SegmentBytes int64
	NoSync       bool
	LagTime      time.Duration
	// StartGrace is how long after Open elections wait for absent nodes.
	StartGrace time.Duration
	// Tick is how often failures are retried. Laggards are looked for each beat, or each tick if LagTime is short.
	Tick   time.Duration
	Peers  *peer.Pool
	Logger *slog.Logger
}

// Set is all the replicas on one node.
type Set struct {
	Config
	// Lanes is for all who unpack producers' batches on this node.
	Lanes *intake.Lanes

	opened   time.Time
	fetchers map[int32]*fetcher
	hasNews  chan struct{}

	image  atomic.Pointer[controller.Image]
	adrift atomic.Bool
	events atomic.Uint64

	mu         sync.RWMutex
	partitions map[controller.PartitionID]*Partition

	dirtyMu  sync.Mutex
	dirty    map[*Partition]struct{}
	hasDirty chan struct{}
}

// Open reads the logs on disk. floors is what Floors last returned, if known.
func Open(c Config, floors map[string]int64) (*Set, error) {
	s := &Set{
		Config:     c,
		Lanes:      intake.NewLanes(),
		fetchers:   map[int32]*fetcher{},
		hasNews:    make(chan struct{}, 1),
		partitions: map[controller.PartitionID]*Partition{},
		dirty:      map[*Partition]struct{}{},
		hasDirty:   make(chan struct{}, 1),
	}
	s.image.Store(controller.NewImage())
	for _, node := range c.Nodes {
		if node != c.Self {
			s.fetchers[node] = &fetcher{set: s, leader: node, restart: func() {}}
		}
	}
	names, err := c.FS.List(topicsDir)
	if err := errors.Join(err, c.FS.Mkdir(topicsDir), c.FS.SyncDir(".")); err != nil {
		return nil, err
	}
	dirs := slices.Collect(maps.Keys(floors))
	for _, name := range names {
		dirs = append(dirs, path.Join(topicsDir, name))
	}
	slices.Sort(dirs)
	if err := s.openLogs(slices.Compact(dirs), floors); err != nil {
		return nil, err
	}
	s.opened = time.Now()
	return s, nil
}

// Partition returns nil unless the node has a replica of id.
func (s *Set) Partition(id controller.PartitionID) *Partition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.partitions[id]
}

// All returns the node's replicas.
func (s *Set) All() []*Partition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.partitions))
}

// Lossy lists the logs that Open found to lack data, or perhaps to.
func (s *Set) Lossy() (ids []controller.PartitionID) {
	for _, p := range s.All() {
		if p.log.End() < p.floor || p.log.Flaw() == log.Corrupt {
			s.Logger.Warn("log is damaged, and counts only up to the damage", "log", p.dir, "end", p.log.End(), "acknowledged", p.floor)
			ids = append(ids, p.id)
		}
	}
	return ids
}

// Floors returns, by directory, the offset below which a log must not end at the next start.
func (s *Set) Floors() map[string]int64 {
	floors := map[string]int64{}
	for _, p := range s.All() {
		p.mu.Lock()
		floors[p.dir] = p.raiseFloor()
		p.mu.Unlock()
	}
	return floors
}

// Apply takes on the roles that image gives the node, which must be registered
// in it. While adrift, it serves as no partition's leader.
func (s *Set) Apply(image *controller.Image, adrift bool) {
	old := s.image.Swap(image)
	if wasAdrift := s.adrift.Swap(adrift); adrift != wasAdrift {
		for _, p := range s.All() {
			p.mu.Lock()
			p.interrupt()
			p.mu.Unlock()
		}
	}
	for _, topic := range old.Topics {
		for i := 0; image.Deleted(topic.ID) && i < len(topic.Partitions); i++ {
			if p := s.Partition(controller.PartitionID{Topic: topic.ID, Index: int32(i)}); p != nil {
				p.mu.Lock()
				p.retire()
				p.mu.Unlock()
			}
		}
	}
	following := map[int32][]followed{}
	for _, topic := range image.SortedTopics() {
		for i, state := range topic.Partitions {
			if !slices.Contains(state.Replicas, s.Self) {
				continue
			}
			p := s.ensure(topic, int32(i))
			if old.Topics[topic.Name] != topic {
				p.apply(topic)
			}
			following[state.Leader] = append(following[state.Leader], followed{p, state.LeaderEpoch})
		}
	}
	for node, f := range s.fetchers {
		f.assign(following[node])
	}
	s.events.Add(1)
	signal(s.hasNews)
}

// Events rises after each change of roles, of a leader's log or of a high watermark.
func (s *Set) Events() uint64 { return s.events.Load() }

func (s *Set) ensure(topic *controller.Topic, index int32) *Partition {
	id := controller.PartitionID{Topic: topic.ID, Index: index}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.partitions[id] == nil {
		dir := dirName(topic, index)
		s.partitions[id] = &Partition{set: s, id: id, dir: dir, log: log.New(s.FS, dir, s.SegmentBytes)}
	}
	return s.partitions[id]
}

// Run replicates until ctx ends. tell must return once Apply has shown the
// update's effect, or ctx has ended.
func (s *Set) Run(ctx context.Context, tell func(context.Context, *controller.Update) error) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { s.syncRounds(ctx) })
	loops.Go(func() { s.cleanRounds(ctx) })
	for _, f := range s.fetchers {
		loops.Go(func() { f.run(ctx) })
	}
	var lull beat.Lull
	for calm, behind := false, false; ; {
		wait := s.Tick
		if calm && s.LagTime >= 4*beat.Ticks*s.Tick {
			wait = beat.Until(beat.Ticks * s.Tick)
		}
		select {
		case <-s.hasNews:
		case <-time.After(wait):
			if lull.Skips(s.Events()) && calm && !behind {
				continue
			}
		case <-ctx.Done():
			return
		}
		u := &controller.Update{From: controller.Registration{Node: s.Self, Epoch: s.image.Load().Brokers[s.Self].Epoch}}
		now := time.Now()
		calm, behind = true, false
		for _, p := range s.All() {
			sound, trailed := p.addNews(u, now)
			calm, behind = calm && sound, behind || trailed
		}
		calm = calm && u.Empty()
		if !u.Empty() && tell(ctx, u) == nil {
			for _, id := range u.Failed {
				if p := s.Partition(id); p != nil {
					p.told()
				}
			}
		}
	}
}

// Close syncs and closes the logs, after Run has returned. It returns an error
// if any may lack data without the controller knowing.
func (s *Set) Close() error {
	var failures []error
	partitions := s.All()
	syncAll(partitions)
	for _, p := range partitions {
		if p.failure.untold {
			failures = append(failures, fmt.Errorf("log %s has failed", p.dir))
		}
		failures = append(failures, p.log.Close())
	}
	return errors.Join(failures...)
}
