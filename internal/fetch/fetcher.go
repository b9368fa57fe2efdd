// Package fetch reads partitions from their leaders, a bounded amount ahead of
// their readers. It keeps one connection to each leader and follows failovers.
//
// A reader opens a Stream for each partition, and takes Chunks from it. The
// Fetcher gives each stream to the source for its leader (source.go), which checks
// that the log still holds the stream's position (position.go) and then polls.
package fetch

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/wake"
)

// The partitions divide sharedBytes among them, down to leastShare.
const sharedBytes, leastShare = 32 << 20, 8 << 10

// Config describes a Fetcher. Every field must be set.
type Config struct {
	Cluster *cluster.Client
	Logger  *slog.Logger
	// RefreshEvery is how often the leaders are checked, besides after a failure.
	RefreshEvery time.Duration
	// PartitionBytes is the most that one request asks for of a partition, which is
	// left out of requests while half as much waits unread.
	PartitionBytes int
	// Sated is asked before each request, from several goroutines. None is sent while it is true.
	Sated func() bool
}

// Fetcher gives each open Stream to the source for its leader.
type Fetcher struct {
	config Config

	changed wake.Signal // a stream was opened or closed
	stale   wake.Signal // a source doubts the metadata
	sources map[int32]*source

	mu      sync.Mutex
	streams []*Stream
}

// New returns a Fetcher without streams.
func New(config Config) *Fetcher {
	return &Fetcher{config: config, changed: wake.NewSignal(), stale: wake.NewSignal(), sources: map[int32]*source{}}
}

// Open starts to read a partition at from or, if that has no offset, at placement.
func (f *Fetcher) Open(topic string, partition int32, from Position, placement Placement) *Stream {
	s := &Stream{
		topic:     topic,
		partition: partition,
		placement: placement,
		arrived:   wake.NewSignal(),
		next:      from,
		anchored:  from.Offset >= 0,
		exact:     from.TopicID != [16]byte{},
		validIn:   -1,
		pause:     newPause(),
		current:   time.Now(),
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.streams = append(f.streams, s)
	f.changed.Raise()
	return s
}

// Close stops fetching for s.
func (f *Fetcher) Close(s *Stream) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.streams = slices.DeleteFunc(f.streams, func(other *Stream) bool { return other == s })
	f.changed.Raise()
}

// Run fetches until ctx ends.
func (f *Fetcher) Run(ctx context.Context) {
	defer f.reroute(ctx, nil)
	// A leader that is cut off from its peers may go on answering that there is
	// nothing new. Only another broker can tell us of its successor.
	ticker := time.NewTicker(f.config.RefreshEvery)
	defer ticker.Stop()
	var refresh <-chan time.Time
	for pause, searches := newPause(), 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-f.changed:
		case <-f.stale:
			if refresh == nil {
				refresh = time.After(pause.NextBackOff())
			}
			continue
		case <-refresh:
			refresh = nil
			f.refresh(ctx)
		case <-ticker.C:
			pause.Reset()
			f.refresh(ctx)
		}
		routes, leaderless := f.routes()
		if leaderless == nil {
			searches = 0
		} else {
			f.stale.Raise()
			if searches++; searches == warnAfter {
				f.config.Logger.Warn("a partition has no leader; still looking", "topic", leaderless.topic, "partition", leaderless.partition)
			}
		}
		f.reroute(ctx, routes)
	}
}

func (f *Fetcher) open() []*Stream {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.streams)
}

// share is how much to ask for of each partition. With many it is less, so that all
// can have something waiting, but it leaves room for batches like the largest of late.
func (f *Fetcher) share(largestBatch int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return min(f.config.PartitionBytes, max(sharedBytes/max(len(f.streams), 1), 2*largestBatch, leastShare))
}

func (f *Fetcher) refresh(ctx context.Context) {
	var topics []string
	for _, s := range f.open() {
		topics = append(topics, s.topic)
	}
	if len(topics) == 0 {
		return
	}
	slices.Sort(topics)
	f.config.Cluster.Rotate()
	if err := f.config.Cluster.Refresh(ctx, slices.Compact(topics)...); err != nil {
		f.config.Logger.Debug("cannot learn the partitions' leaders", "error", err)
	}
}

// routes sorts the streams by leader, and returns one that has none, if any.
func (f *Fetcher) routes() (byLeader map[int32][]route, leaderless *Stream) {
	byLeader = map[int32][]route{}
	for _, s := range f.open() {
		topic := f.config.Cluster.Topic(s.topic)
		if topic == nil || int(s.partition) >= len(topic.Partitions) || topic.Partitions[s.partition].Leader == cluster.NoLeader {
			leaderless = s
			continue
		}
		p := topic.Partitions[s.partition]
		byLeader[p.Leader] = append(byLeader[p.Leader], route{s, p.LeaderEpoch})
	}
	return byLeader, leaderless
}

// reroute replaces the sources whose routes have changed, which also ends their
// long polls. All stop before any starts, so no stream ever has two.
func (f *Fetcher) reroute(ctx context.Context, byLeader map[int32][]route) {
	for node, s := range f.sources {
		if !slices.Equal(s.routes, byLeader[node]) {
			s.stop()
			delete(f.sources, node)
		}
	}
	for node, routes := range byLeader {
		if f.sources[node] == nil {
			f.sources[node] = startSource(ctx, f, node, routes)
		}
	}
}

func newPause() *retry.Backoff { return retry.New(5*time.Millisecond, 500*time.Millisecond) }
