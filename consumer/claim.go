package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/consumer/internal/progress"
	"github.com/onceward/onceward/consumer/internal/schedule"
)

// claim is one stretch of owning a partition. If the partition goes and comes
// back it has a new claim, so stale messages can never be committed.
type claim struct {
	consumer  *Consumer
	partition group.Partition
	stopFeed  context.CancelFunc

	// Guarded by Consumer.mu.
	progress      *progress.Tracker
	storedOffset  int64
	storedVersion int64
	revoked       bool
	roomMade      signal
	lanes         *schedule.Partition[*Message] // set by a runner
}

// finish marks m, and reports whether it was unfinished and still ours.
func (cl *claim) finish(m *Message) bool {
	if cl.revoked || !cl.progress.Finish(m.ticket) {
		return false
	}
	// Waking the feeder for each message would cost more than the message.
	config := &cl.consumer.config
	if messages, bytes := cl.progress.Window(); messages < config.Window-min(config.Window/8, slabSize) && bytes < config.WindowBytes {
		cl.roomMade.broadcast()
	}
	return true
}

func (cl *claim) hasRoom() bool {
	messages, bytes := cl.progress.Window()
	return messages < cl.consumer.config.Window && bytes < cl.consumer.config.WindowBytes
}

// continues reports whether the group's offset is one that this claim could
// have written. Then whoever had the partition meanwhile changed nothing that
// matters, and what is fetched and finished here stays good.
func (cl *claim) continues(stored progress.Checkpoint) bool {
	return cl.storedOffset <= stored.Offset && stored.Offset <= cl.progress.Offset()
}

func (c *Consumer) claim(p group.Partition, from progress.Checkpoint) {
	ctx, cancel := context.WithCancel(c.life)
	cl := &claim{consumer: c, partition: p, stopFeed: cancel, progress: progress.New(from), storedOffset: from.Offset}
	c.claims[p] = cl
	stream := c.fetcher.Open(p.Topic, p.Number, from.Offset)
	c.tasks.Go(func() {
		defer c.fetcher.Close(stream)
		if err := (&feeder{claim: cl}).run(ctx, stream); ctx.Err() == nil {
			c.halt(err)
		}
	})
}

func (c *Consumer) revoke(cl *claim) {
	cl.revoked = true
	cl.stopFeed()
	delete(c.claims, cl.partition)
	c.delivery.drop(cl)
	c.settled.broadcast()
}

// flush waits until all that is finished by now is stored. It gives up after
// patience, or as soon as no broker answers. c.mu must be held.
func (c *Consumer) flush(ctx context.Context, patience time.Duration) error {
	wanted := make(map[*claim]int64, len(c.claims))
	for _, cl := range c.claims {
		wanted[cl] = cl.progress.Version()
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	silences := c.silences
	err := c.awaitStored(ctx, wanted, func() error {
		if c.silences > silences {
			return c.silence
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("commit the last offsets: %w", err)
	}
	return nil
}

// flushAtEnd waits no longer than a session, after which a coordinator that has
// not heard from us would refuse the commit anyway.
func (c *Consumer) flushAtEnd() error {
	return c.flush(c.life, min(flushTimeout, max(c.config.SessionTimeout, time.Second)))
}

// awaitStored has the claims committed, and waits until each is stored up to its
// version or revoked, or giveUp returns an error. c.mu must be held.
func (c *Consumer) awaitStored(ctx context.Context, versions map[*claim]int64, giveUp func() error) error {
	c.member.CommitNow()
	var result error
	err := c.settled.await(ctx, &c.mu, func() bool {
		result = nil
		for cl, version := range versions {
			switch {
			case cl.storedVersion >= version:
			case cl.revoked:
				result = fmt.Errorf("topic %q partition %d: %w", cl.partition.Topic, cl.partition.Number, ErrRevoked)
			default:
				result = giveUp()
				return result != nil
			}
		}
		return true
	})
	if err != nil {
		return err
	}
	return result
}
