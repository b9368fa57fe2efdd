package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/consumer/internal/fetch"
	"github.com/onceward/onceward/consumer/internal/group"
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
		if err != nil {
			return readError(f.partition, err)
		}
	}
}

func readError(p group.Partition, err error) error {
	if r, ok := errors.AsType[*fetch.RangeError](err); ok {
		return &GapError{Topic: p.Topic, Partition: int(p.Number), Offset: r.Offset, LogStart: r.Start, LogEnd: r.End}
	}
	return fmt.Errorf("read topic %q partition %d: %w", p.Topic, p.Number, err)
}

func (f *feeder) feed(ctx context.Context, chunk fetch.Chunk) error {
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
		m.claim, m.epoch = f.claim, batch.LeaderEpoch()
		if m.fill(f.partition, &rec, chunk.HighWatermark, f.consumer.config.MessageID); len(f.slab) < cap(f.slab) {
			return nil
		}
		return f.admit(ctx)
	})
	if err == nil {
		err = f.admit(ctx)
	}
	if err == nil {
		f.pass(chunk.Batches[len(chunk.Batches)-1])
	}
	return err
}

// eachRecord reads the chunk's messages into rec, and calls visit with the batch of each.
func eachRecord(reader *record.Reader, rec *record.Record, chunk fetch.Chunk, visit func(record.Batch) error) error {
	for _, batch := range chunk.Batches {
		if batch.Control() {
			continue
		}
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

func (m *Message) fill(p group.Partition, rec *record.Record, highWatermark int64, findID func(*Message) (string, error)) {
	m.Topic, m.Partition, m.Offset, m.HighWaterMark = p.Topic, int(p.Number), rec.Offset, highWatermark
	m.Key, m.Value, m.Headers = rec.Key, rec.Value, rec.Headers
	if rec.Timestamp >= 0 {
		m.Time = time.UnixMilli(rec.Timestamp)
	}
	m.attempt = 1
	m.idErr = guard(func() error {
		id, err := findID(m)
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
