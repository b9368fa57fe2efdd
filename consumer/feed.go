package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/consumer/internal/fetch"
	"github.com/onceward/onceward/internal/header"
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
	reader    record.Reader
	slab      []Message // decoded and not yet admitted
	quietTill time.Time
}

// run returns ctx's error, or why the partition cannot be read any further.
func (f *feeder) run(ctx context.Context, stream *fetch.Stream) error {
	for {
		chunk, err := stream.Next(ctx)
		if err == nil {
			err = f.feed(ctx, chunk)
		}
		if r, ok := errors.AsType[*fetch.RangeError](err); ok {
			return &GapError{Topic: f.partition.Topic, Partition: int(f.partition.Number), Offset: r.Offset, LogStart: r.Start, LogEnd: r.End}
		}
		if err != nil {
			return fmt.Errorf("read topic %q partition %d: %w", f.partition.Topic, f.partition.Number, err)
		}
	}
}

func (f *feeder) feed(ctx context.Context, chunk fetch.Chunk) error {
	left := 0
	for _, batch := range chunk.Batches {
		left += min(batch.Count(), maxWindow)
	}
	var rec record.Record
	for _, batch := range chunk.Batches {
		if batch.Control() {
			continue
		}
		for f.reader.Reset(batch); f.reader.Next(&rec); left-- {
			if rec.Offset < chunk.From {
				continue
			}
			if f.slab == nil {
				f.slab = make([]Message, 0, min(max(left, 1), slabSize))
			}
			f.slab = f.slab[:len(f.slab)+1]
			f.fill(&f.slab[len(f.slab)-1], &rec, batch.LeaderEpoch(), chunk.HighWatermark)
			if len(f.slab) == cap(f.slab) {
				if err := f.admit(ctx); err != nil {
					return err
				}
			}
		}
		if err := f.reader.Err(); err != nil {
			return fmt.Errorf("batch at offset %d: %w", batch.BaseOffset(), err)
		}
	}
	if err := f.admit(ctx); err != nil {
		return err
	}
	f.pass(chunk.Batches[len(chunk.Batches)-1])
	return nil
}

func (f *feeder) fill(m *Message, rec *record.Record, epoch int32, highWatermark int64) {
	m.Topic, m.Partition, m.Offset, m.HighWaterMark = f.partition.Topic, int(f.partition.Number), rec.Offset, highWatermark
	m.Key, m.Value, m.Headers = rec.Key, rec.Value, rec.Headers
	if rec.Timestamp >= 0 {
		m.Time = time.UnixMilli(rec.Timestamp)
	}
	m.claim, m.epoch, m.attempt = f.claim, epoch, 1
	m.idErr = guard(func() error {
		id, err := f.consumer.config.MessageID(m)
		if err == nil {
			m.id = id
		}
		return err
	})
}

func idFromHeader(m *Message) (string, error) {
	id, _ := header.Last(m.Headers, header.ID)
	return string(id), nil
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
	for ctx.Err() == nil && !f.hasRoom() {
		oldest := f.progress.Oldest()
		patience, cancel := context.WithTimeout(ctx, stallPatience)
		err := f.roomMade.await(patience, &c.mu, f.hasRoom)
		cancel()
		if err != nil && ctx.Err() == nil && oldest == f.progress.Oldest() && time.Now().After(f.quietTill) {
			f.quietTill = time.Now().Add(stallReminder)
			messages, bytes := f.progress.Window()
			c.mu.Unlock()
			c.config.Logger.Warn("the window is full: the partition waits for one message to be finished",
				"topic", f.partition.Topic, "partition", f.partition.Number, "offset", oldest, "messages", messages, "bytes", bytes)
			c.mu.Lock()
		}
	}
}

// pass lets the offset move over whatever, up to the end of last, was no message.
func (f *feeder) pass(last record.Batch) {
	c := f.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	f.progress.Pass(last.EndOffset(), last.LeaderEpoch())
	if f.progress.Version() > f.storedVersion {
		c.member.CommitSoon()
	}
}
