package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/consumer/internal/fetch"
	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/internal/record"
)

const (
	// slabSize is how many messages are allocated, and admitted, at a time.
	slabSize = 128
	// A full window is logged when it has not moved for stallPatience, and then
	// no more often than every stallReminder.
	stallPatience = 2 * time.Second
	stallReminder = 30 * time.Second
)

// feeder turns one claim's batches into messages, as far as its window allows.
type feeder struct {
	*claim
	start     Start
	source    *source // of the last chunk
	reader    record.Reader
	slab      []Message // decoded and not yet admitted
	quietTill time.Time
}

// open starts a stream at the claim's offset. c.mu must be held.
func (f *feeder) open() {
	var from fetch.Position
	from.Offset, from.Epoch, from.TopicID = f.progress.Position()
	f.stream = f.consumer.fetcher.Open(f.partition.Topic, f.partition.Number, from, f.start.placement())
}

// run returns ctx's error, or why the partition cannot be read any further.
func (f *feeder) run(ctx context.Context) error {
	defer func() { f.consumer.fetcher.Close(f.stream) }()
	for {
		chunk, err := f.stream.Next(ctx)
		if err == nil {
			err = f.feed(ctx, chunk)
		} else if gap, ok := errors.AsType[*fetch.GapError](err); ok {
			err = f.cross(ctx, gap)
		}
		if err != nil {
			return readError(f.partition, err)
		}
	}
}

func readError(p group.Partition, err error) error {
	if gap, ok := errors.AsType[*fetch.GapError](err); ok {
		return gapError(p, gap)
	}
	if errors.Is(err, fetch.ErrNotEmpty) {
		err = ErrNoOffset
	}
	return fmt.Errorf("read topic %q partition %d: %w", p.Topic, p.Number, err)
}

func (f *feeder) feed(ctx context.Context, chunk fetch.Chunk) error {
	if f.source == nil || f.source.topicID != chunk.Next.TopicID {
		f.source = &source{partition: f.partition, topicID: chunk.Next.TopicID}
		f.consumer.mu.Lock()
		f.progress.Identify(chunk.Next.TopicID)
		f.consumer.mu.Unlock()
	}
	if chunk.Next.Offset == chunk.From && f.consumer.config.Start == StartEarliest {
		return nil // the next owner would find the same start, so it need not be committed
	}
	left := 0
	for _, batch := range chunk.Batches {
		left += min(batch.Count(), maxWindow)
	}
	var rec record.Record
	err := eachRecord(&f.reader, &rec, chunk, func(batch record.Batch) error {
		if f.slab == nil {
			f.slab = make([]Message, 0, min(max(left, 1), slabSize))
		}
		left--
		f.slab = f.slab[:len(f.slab)+1]
		m := &f.slab[len(f.slab)-1]
		m.claim = f.claim
		if m.fill(f.source, batch, &rec, chunk.HighWatermark, f.consumer.config.MessageID); len(f.slab) < cap(f.slab) {
			return nil
		}
		return f.admit(ctx)
	})
	if err == nil {
		err = f.admit(ctx)
	}
	if err == nil {
		f.pass(chunk.Next)
	}
	return err
}

// eachRecord reads the chunk's messages into rec, and calls visit with the batch of each.
func eachRecord(reader *record.Reader, rec *record.Record, chunk fetch.Chunk, visit func(record.Batch) error) error {
	for _, batch := range chunk.Batches {
		for reader.Reset(batch); reader.Next(rec); {
			if rec.Offset < chunk.From {
				continue
			}
			if err := visit(batch); err != nil {
				return err
			}
		}
		if err := reader.Err(); err != nil {
			return fmt.Errorf("batch at offset %d: %w", batch.BaseOffset(), err)
		}
	}
	return nil
}

// admit puts the slab's messages into the window, waiting for room as needed.
func (f *feeder) admit(ctx context.Context) error {
	c, slab := f.consumer, f.slab
	f.slab = nil
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.delivery.wake()
	for i := range slab {
		if !f.hasRoom() {
			c.delivery.wake()
			f.awaitRoom(ctx)
		}
		if f.revoked || !f.hasRoom() {
			return ctx.Err()
		}
		m := &slab[i]
		var fresh bool
		if m.ticket, fresh = f.progress.Add(m.Offset, m.epoch, m.size()); fresh {
			c.delivery.add(m)
		}
	}
	return nil
}

// awaitRoom returns when there is room or ctx has ended.
func (f *feeder) awaitRoom(ctx context.Context) {
	c := f.consumer
	defer func() { f.stalled = false }()
	for ctx.Err() == nil && !f.hasRoom() {
		oldest := f.progress.Oldest()
		patience, cancel := context.WithTimeout(ctx, stallPatience)
		err := f.roomMade.await(patience, &c.mu, f.hasRoom)
		cancel()
		f.stalled = err != nil && ctx.Err() == nil && oldest == f.progress.Oldest() && !f.held
		if f.stalled && time.Now().After(f.quietTill) {
			f.quietTill = time.Now().Add(stallReminder)
			messages, bytes := f.progress.Window()
			c.mu.Unlock()
			c.config.Logger.Warn("the window is full: the partition waits for one message to be finished",
				"topic", f.partition.Topic, "partition", f.partition.Number, "offset", oldest, "messages", messages, "bytes", bytes)
			c.mu.Lock()
		}
	}
}

// pass lets the offset move over whatever, up to next, was no message.
func (f *feeder) pass(next fetch.Position) {
	c := f.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	f.progress.Pass(next.Offset, next.Epoch)
	if f.progress.Version() > f.storedVersion {
		c.member.CommitSoon()
	}
}
