package repartition

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/consumer/internal/fetch"
)

const (
	// fetchBytes is the most that is asked for of a partition at a time. A
	// transaction takes such pieces whole.
	fetchBytes = 256 << 10
	// refreshEvery is how often the source's leaders are checked.
	refreshEvery = 5 * time.Second
)

// piece is the next part of a source partition, or why there is none.
type piece struct {
	fetch.Chunk
	partition int
	err       error
}

// read gives each partition's pieces in order, from its cursor up to its end, or
// on and on if the copy follows. stop must be called.
func (c *copier) read(ctx context.Context) (pieces <-chan piece, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	fetcher := fetch.New(fetch.Config{
		Cluster: c.cluster, Logger: c.config.Logger, RefreshEvery: refreshEvery, PartitionBytes: fetchBytes, Sated: func() bool { return false },
	})
	var readers sync.WaitGroup
	out := make(chan piece)
	for i, from := range c.state.cursors {
		end := c.ends[i]
		if c.config.Follow {
			end = math.MaxInt64
		} else if from.Offset >= end {
			continue
		}
		at := from.position(c.sourceID)
		readers.Go(func() { c.readPartition(ctx, fetcher, i, at, end, out) })
	}
	readers.Go(func() { fetcher.Run(ctx) })
	return out, func() { cancel(); readers.Wait() }
}

func (c *copier) readPartition(ctx context.Context, fetcher *fetch.Fetcher, partition int, from fetch.Position, end int64, out chan<- piece) {
	open := func(at fetch.Position) *fetch.Stream {
		stream := fetcher.Open(c.config.Source, int32(partition), at, fetch.AtStart)
		stream.StopAt(end)
		return stream
	}
	for stream := open(from); from.Offset < end; {
		chunk, err := stream.Next(ctx)
		if ctx.Err() != nil {
			return
		}
		if gap, ok := errors.AsType[*fetch.GapError](err); ok {
			if err = explainGap(gap); gap.Loss == fetch.Deleted && c.config.SkipDeleted {
				c.config.Logger.Warn("skipping what was deleted before it was copied", "partition", partition, "from", gap.Offset, "to", gap.Start-1)
				fetcher.Close(stream)
				stream, chunk, err = open(gap.Resume), fetch.Chunk{Next: gap.Resume}, nil
			}
		}
		select {
		case out <- piece{chunk, partition, err}:
		case <-ctx.Done():
			return
		}
		if from = chunk.Next; err != nil {
			return
		}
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
