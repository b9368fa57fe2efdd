package producer

import (
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/cluster"
)

// partition joins a lane to the broker that leads it.
type partition struct {
	lane
	topic *topic
	index int32

	leader   int32
	listedOn *link // whose ready list has it
	via      *link // which carries the batches in flight
	holds    int   // failures whose callbacks are yet to return, and an enrolment that is due
	joined   bool  // the present transaction writes to it
	keyless  int64 // the cost of the messages without a key that it was given

	waitingSince time.Time // when it last got a result, or work after having none
	warnedAt     time.Time
}

// failure names the partition in an error for a sender.
func (part *partition) failure(cause error) error {
	return fmt.Errorf("send to topic %q, partition %d: %w", part.topic.name, part.index, cause)
}

// explain adds to cause what has been keeping the partition from moving.
func (part *partition) explain(cause error) error {
	switch {
	case part.setback != nil:
		return fmt.Errorf("%w (last attempt: %s)", cause, part.setback.Error())
	case part.leader == cluster.NoLeader:
		return fmt.Errorf("%w (the partition has no leader)", cause)
	default:
		return cause
	}
}

// The methods below need p.mu.

func (p *Producer) openBatch(part *partition) *batch {
	b, ok := p.spare.Get().(*batch)
	if !ok {
		b = new(batch)
	}
	p.batches++
	b.partition, b.serial = part, p.batches
	if len(part.queue) == 0 {
		part.waitingSince = time.Now()
	}
	part.push(b)
	if !p.watching {
		p.watching = true
		p.wakeWatch.Raise()
	}
	return b
}

// schedule lists the partition with its leader's link if it has a batch to send.
func (p *Producer) schedule(part *partition) {
	if part.listedOn != nil || len(part.queue) == 0 || part.holds > 0 || p.running.Err() != nil {
		return
	}
	if part.phase == paused || part.leader == cluster.NoLeader || part.identity == noIdentity {
		p.wakeRefresh.Raise()
		return
	}
	if part.due(time.Now()) == nil {
		return
	}
	if to := p.link(part.leader); part.flying == 0 || part.via == to {
		part.listedOn = to
		if to.ready = append(to.ready, part); to.requests < maxRequests {
			to.wake.Raise()
		}
	}
}

// follow points the partition at its leader.
func (part *partition) follow(leader int32) {
	if part.leader == leader {
		return
	}
	part.leader = leader
	if old := part.listedOn; old != nil {
		old.ready = slices.DeleteFunc(old.ready, func(other *partition) bool { return other == part })
		part.listedOn = nil
	}
}

// settle follows every event in a lane: it passes on the results and lets the
// partition send again.
func (p *Producer) settle(part *partition) {
	part.collect(func(b *batch) {
		if b.failure != nil {
			b.failure = part.failure(b.failure)
		}
		p.finish(b)
	})
	p.schedule(part)
	p.progress.Broadcast()
}
