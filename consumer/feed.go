package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/internal/fetch"
)

const (
	// A full window is logged when it has not moved for stallPatience, and then
	// no more often than every stallReminder.
	stallPatience = 2 * time.Second
	stallReminder = 30 * time.Second
)

// feeder waits for one claim's batches, and puts them into the supply.
type feeder struct {
	*claim
	start     Start
	decoder   decoder // not to be touched while it is the claim's waiting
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
	c, d := f.consumer, &f.decoder
	c.mu.Lock()
	f.progress.Identify(chunk.Next.TopicID)
	// If only the start was found, the next owner would find the same, so it need not be committed.
	if len(chunk.Batches) == 0 && (chunk.Next.Offset != chunk.From || c.config.Start != StartEarliest) {
		f.pass(chunk.Next)
	}
	c.mu.Unlock()
	for d.chunk = chunk; !d.spent(); {
		size, err := d.unpack()
		if err == nil {
			err = f.handOver(ctx, size)
		}
		if err != nil {
			return err
		}
	}
	d.forget()
	return nil
}

// handOver returns once all that is unpacked has been admitted to the window.
func (f *feeder) handOver(ctx context.Context, size int) error {
	c := f.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.revoked {
		return ctx.Err()
	}
	if f.waiting, f.waitingBytes = &f.decoder, size; f.quiet() && f.canSupply() {
		f.decode()
	}
	defer func() { f.stalled = false }()
	// The offer is repeated for a window that sticks with less room than finish waits for.
	for ctx.Err() == nil {
		f.offer()
		if c.delivery.wake(); f.waiting == nil {
			break
		}
		f.awaitDrained(ctx)
	}
	return cmp.Or(ctx.Err(), f.decodeErr)
}

// awaitDrained gives up after stallPatience, and reports a window that is stuck.
func (f *feeder) awaitDrained(ctx context.Context) {
	c, oldest := f.consumer, f.progress.Oldest()
	patience, cancel := context.WithTimeout(ctx, stallPatience)
	defer cancel()
	err := f.drained.Await(patience, &c.mu, func() bool { return f.waiting == nil })
	f.stalled = err != nil && ctx.Err() == nil && !f.hasRoom() && oldest == f.progress.Oldest() && !f.held
	if f.stalled && time.Now().After(f.quietTill) {
		f.quietTill = time.Now().Add(stallReminder)
		messages, bytes := f.progress.Window()
		c.mu.Unlock()
		c.config.Logger.Warn("the window is full: the partition waits for one message to be finished",
			"topic", f.partition.Topic, "partition", f.partition.Number, "offset", oldest, "messages", messages, "bytes", bytes)
		c.mu.Lock()
	}
}

// pass lets the offset move over whatever, up to next, was no message. c.mu must be held.
func (cl *claim) pass(next fetch.Position) {
	before := cl.progress.Version()
	if cl.progress.Pass(next.Offset, next.Epoch); cl.progress.Version() > before {
		cl.consumer.member.CommitSoon()
	}
}
