package repartition

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/fetch"
)

const (
	// fetchBytes is the most that is asked for of a partition at a time. A
	// transaction takes such pieces whole.
	fetchBytes = 1 << 20
	// aheadBytes is how much may wait for the producer before no more is asked for.
	// Without it each partition would hold a batch or two, of whatever size.
	aheadBytes = 8 << 20
	// refreshEvery is how often the source's leaders are checked.
	refreshEvery = 5 * time.Second
)

// piece is the next part of a source partition, or why there is none.
type piece struct {
	fetch.Chunk
	partition int
	err       error
}

// reader gathers the pieces of all source partitions.
type reader struct {
	config  Config
	fetcher *fetch.Fetcher
	out     chan piece
	offered atomic.Int64                   // bytes in the pieces on offer
	streams []atomic.Pointer[fetch.Stream] // by partition, while it is being read
}

// sated counts what waits behind the pieces on offer too, as those may be small.
// It is never true unless a piece is on offer, or about to be.
func (r *reader) sated() bool {
	ahead := r.offered.Load()
	for i := range r.streams {
		if stream := r.streams[i].Load(); stream != nil {
			ahead += int64(stream.Unread())
		}
	}
	return ahead >= aheadBytes
}

// read gives each partition's pieces in order, from its cursor up to its end, or
// on and on if the copy follows. stop must be called.
func (c *copier) read(ctx context.Context) (pieces <-chan piece, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	r := &reader{config: c.config, out: make(chan piece), streams: make([]atomic.Pointer[fetch.Stream], len(c.state.cursors))}
	r.fetcher = fetch.New(fetch.Config{
		Cluster: c.cluster, Logger: c.config.Logger, RefreshEvery: refreshEvery, PartitionBytes: fetchBytes, Sated: r.sated,
	})
	var tasks sync.WaitGroup
	for i, from := range c.state.cursors {
		end := c.ends[i]
		if c.config.Follow {
			end = math.MaxInt64
		} else if from.Offset >= end {
			continue
		}
		at := from.position(c.sourceID)
		tasks.Go(func() { r.readPartition(ctx, i, at, end) })
	}
	tasks.Go(func() { r.fetcher.Run(ctx) })
	return r.out, func() { cancel(); tasks.Wait() }
}

func (r *reader) readPartition(ctx context.Context, partition int, from fetch.Position, end int64) {
	open := func(at fetch.Position) *fetch.Stream {
		stream := r.fetcher.Open(r.config.Source, int32(partition), at, fetch.AtStart)
		stream.StopAt(end)
		r.streams[partition].Store(stream)
		return stream
	}
	defer r.streams[partition].Store(nil)
	for stream := open(from); from.Offset < end; {
		chunk, err := stream.Next(ctx)
		if ctx.Err() != nil {
			return
		}
		if gap, ok := errors.AsType[*fetch.GapError](err); ok {
			if err = explainGap(gap); gap.Loss == fetch.Deleted && r.config.SkipDeleted {
				r.config.Logger.Warn("skipping what was deleted before it was copied", "partition", partition, "from", gap.Offset, "to", gap.Start-1)
				r.fetcher.Close(stream)
				stream, chunk, err = open(gap.Resume), fetch.Chunk{Next: gap.Resume}, nil
			}
		}
		r.offer(ctx, piece{chunk, partition, err})
		if from = chunk.Next; err != nil {
			return
		}
	}
}

// offer waits until p is taken, or ctx ends.
func (r *reader) offer(ctx context.Context, p piece) {
	r.offered.Add(int64(p.Bytes))
	defer r.offered.Add(-int64(p.Bytes))
	select {
	case r.out <- p:
	case <-ctx.Done():
	}
}

func explainGap(gap *fetch.GapError) error {
	switch gap.Loss {
	case fetch.Deleted:
		return fmt.Errorf("offsets %d to %d: %w", gap.Offset, gap.Start-1, consumer.ErrDeleted)
	case fetch.Truncated:
		return truncated(gap.Offset)
	default:
		return fmt.Errorf("%w: copy it into a new topic", consumer.ErrRecreated)
	}
}

func truncated(offset int64) error {
	return fmt.Errorf("%w, and no longer leads up to offset %d, as far as which it is copied: copy it into a new topic", consumer.ErrTruncated, offset)
}
