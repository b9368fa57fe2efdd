package consumer

import (
	"context"
	"slices"

	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/consumer/internal/progress"
	"github.com/onceward/onceward/consumer/internal/schedule"
	"github.com/onceward/onceward/internal/fetch"
	"github.com/onceward/onceward/internal/wake"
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
	waiting       *decoder // has records that are not in the window yet, or is nil
	waitingBytes  int      // that it keeps alive
	decoding      bool     // somebody is at work on waiting
	decodeErr     error
	offered       bool      // it is in the supply
	drained       wake.Cond // nothing is waiting any more, or the window is empty
	announced     bool      // to OnAssigned, and not since to OnRevoked or OnLost
	stopped       bool      // for a rebalance, or until it is announced
	held          bool      // stopped or paused
	stream        *fetch.Stream
	stalled       bool // the window is full, and has not moved for stallPatience
	failing       map[*Message]Failure
	lanes         *schedule.Partition[*Message] // set by a runner
	aside         []*Message                    // kept by an inbox while the claim is held
	out           int                           // messages that an inbox has handed out, and that are not committed
}

// finish marks m, and reports whether it was unfinished and still ours.
func (cl *claim) finish(m *Message) bool {
	if cl.revoked || !cl.progress.Finish(m.ticket) {
		return false
	}
	if len(cl.failing) > 0 {
		delete(cl.failing, m)
	}
	// Decoding one message at a time would cost more than the message.
	config := &cl.consumer.config
	if messages, bytes := cl.progress.Window(); messages < config.Window-min(config.Window/8, slabSize) && bytes < config.WindowBytes {
		if cl.stalled = false; !cl.offered {
			cl.offer()
		}
		if messages == 0 {
			cl.drained.Broadcast()
		}
	}
	return true
}

func (cl *claim) hasRoom() bool {
	messages, bytes := cl.progress.Window()
	return messages < cl.consumer.config.Window && bytes < cl.consumer.config.WindowBytes
}

// continues reports whether the group's offset is one that this claim could
// have written. Then whoever had the partition meanwhile changed nothing that
// matters, and what is fetched and finished here stays good. An offset that has
// vanished went with its topic, which is for the claim's stream to report.
func (cl *claim) continues(stored progress.Checkpoint) bool {
	return stored.Offset < 0 || cl.storedOffset <= stored.Offset && stored.Offset <= cl.progress.Offset()
}

// claim starts to read p. Its messages are held until it is announced.
func (c *Consumer) claim(p group.Partition, from progress.Checkpoint, start Start) {
	ctx, cancel := context.WithCancel(c.life)
	cl := &claim{consumer: c, partition: p, stopFeed: cancel, progress: progress.New(from), storedOffset: from.Offset}
	c.claims[p] = cl
	cl.setStopped(true)
	f := &feeder{claim: cl, start: start, decoder: decoder{claim: cl, partition: p, findID: c.config.MessageID}}
	f.open()
	c.tasks.Go(func() {
		err := errConfigGoexit
		defer func() {
			if ctx.Err() == nil {
				c.halt(err)
			}
		}()
		err = f.run(ctx)
	})
}

func (cl *claim) setStopped(stopped bool) {
	cl.stopped = stopped
	cl.updateHold()
}

func (cl *claim) updateHold() {
	c := cl.consumer
	if held := cl.stopped || c.pauses.covers(cl.partition); held != cl.held && !cl.revoked {
		cl.held = held
		c.delivery.hold(cl)
		cl.offer()
		c.delivery.wake()
	}
}

// claimsWhere returns, in order, the claims that pass test. A nil test passes all.
func (c *Consumer) claimsWhere(test func(*claim) bool) (claims []*claim) {
	for _, cl := range c.claims {
		if test == nil || test(cl) {
			claims = append(claims, cl)
		}
	}
	slices.SortFunc(claims, func(a, b *claim) int { return a.partition.Compare(b.partition) })
	return claims
}

// revoke ends a claim. One that is still announced is owed a call of OnLost.
func (c *Consumer) revoke(cl *claim) {
	if cl.revoked {
		return
	}
	if cl.announced {
		c.lost = append(c.lost, cl)
	}
	cl.revoked, cl.waiting = true, nil
	cl.stopFeed()
	delete(c.claims, cl.partition)
	c.delivery.drop(cl)
	c.settled.Broadcast()
}
