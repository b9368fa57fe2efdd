package consumer

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/fetch"
)

const (
	// surveyTimeout is how long Scan tries to learn where to start and end.
	surveyTimeout = 30 * time.Second
	// scanAhead is how many partitions share requests and connections.
	scanAhead = 32
)

// Range is a topic from a starting point on.
type Range struct {
	Topic string
	// Since starts each partition at its first message of that time or later.
	// Default: the earliest message.
	Since time.Time
	// Offsets gives the start of single partitions, in place of Since.
	Offsets map[int]int64
}

// Scanned is a message that Scan found.
type Scanned struct {
	*Message
	// Committed means that the offset of Config.GroupID was past it when the scan
	// began. It is false if there is no GroupID.
	Committed bool
}

// Scan yields the messages of r up to where the topic ended when it began, one
// partition after another, as a consumer with that config would see them. It
// waits out an outage until ctx ends. An error is the last thing that it yields.
//
// Of config only Brokers is required, and Topics is ignored. A GroupID serves
// for Scanned.Committed alone: Scan neither joins the group nor commits.
func Scan(ctx context.Context, config Config, r Range) iter.Seq2[Scanned, error] {
	return func(yield func(Scanned, error) bool) {
		err := scan(ctx, config, r, func(s Scanned) bool { return yield(s, nil) })
		if err != nil && !errors.Is(err, errScanStopped) {
			yield(Scanned{}, err)
		}
	}
}

var errScanStopped = errors.New("the scan's reader has had enough")

// stretch is the part of one partition to be read.
type stretch struct {
	partition             group.Partition
	start, committed, end int64
}

func scan(ctx context.Context, config Config, r Range, yield func(Scanned) bool) error {
	if err := cluster.CheckTopicName(r.Topic); err != nil {
		return fmt.Errorf("Range.Topic: %w", err)
	}
	config.Topics, config.DeadLetterTopic = []string{r.Topic}, ""
	config.TracerProvider, config.Propagator, config.MeterProvider = nil, nil, nil // it is no member to report on
	c, err := newConsumer(config, false)
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }() // it has nothing to commit
	stretches, err := c.survey(ctx, r)
	if err != nil {
		return err
	}
	var fetching sync.WaitGroup
	defer fetching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	fetching.Go(func() { c.fetcher.Run(ctx) })
	for wave := range slices.Chunk(stretches, scanAhead) {
		streams := make([]*fetch.Stream, len(wave))
		for i, s := range wave {
			streams[i] = c.fetcher.Open(s.partition.Topic, s.partition.Number, fetch.Position{Offset: s.start, Epoch: -1}, fetch.AtStart)
			streams[i].StopAt(s.end)
		}
		for i, s := range wave {
			if err := c.scanStretch(ctx, s, streams[i], yield); err != nil {
				return readError(s.partition, err)
			}
		}
		for _, stream := range streams {
			c.fetcher.Close(stream)
		}
	}
	return nil
}

func (c *Consumer) survey(ctx context.Context, r Range) ([]stretch, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	since := int64(cluster.Earliest)
	if r.Since.UnixMilli() > 0 {
		since = r.Since.UnixMilli()
	}
	// The ends come first, so that a partition with nothing since that time has nothing before its end either.
	ends, err := c.cluster.ListOffsets(ctx, r.Topic, cluster.Latest)
	if err != nil {
		return nil, err
	}
	starts, err := c.cluster.ListOffsets(ctx, r.Topic, since)
	if err != nil {
		return nil, err
	}
	ends = ends[:min(len(ends), len(starts))]
	for number, offset := range r.Offsets {
		if number < 0 || number >= len(ends) {
			return nil, fmt.Errorf("Range.Offsets names partition %d, and topic %q has %d", number, r.Topic, len(ends))
		}
		if offset < 0 || offset > ends[number] {
			return nil, fmt.Errorf("Range.Offsets starts partition %d at %d, and it ends at %d", number, offset, ends[number])
		}
		starts[number] = offset
	}
	partitions, committed, err := c.committed(ctx, r.Topic, len(ends))
	if err != nil {
		return nil, err
	}
	var stretches []stretch
	for i, p := range partitions {
		if starts[i] >= 0 && starts[i] < ends[i] {
			stretches = append(stretches, stretch{p, starts[i], committed[p].Offset, ends[i]})
		}
	}
	return stretches, nil
}

func (c *Consumer) scanStretch(ctx context.Context, s stretch, stream *fetch.Stream, yield func(Scanned) bool) error {
	d := decoder{partition: s.partition, findID: c.config.MessageID}
	for d.chunk.Next.Offset = s.start; !d.spent() || d.chunk.Next.Offset < s.end; {
		var slab []Message
		var err error
		switch {
		case d.spent():
			d.chunk, err = stream.Next(ctx)
		case d.left == 0:
			_, err = d.unpack()
		default:
			slab, err = d.decode(slabSize, unpackBytes)
		}
		for i := range slab {
			if m := &slab[i]; m.Offset >= s.end {
				return nil
			} else if !yield(Scanned{m, m.Offset < s.committed}) {
				return errScanStopped
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
