package consumer

import (
	"context"
	"time"

	"github.com/onceward/onceward/consumer/internal/group"
)

// owner is a Consumer as a group.Owner, whose methods would be exported otherwise.
type owner struct{ *Consumer }

func (o owner) Assigned(stored group.Checkpoints) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for p, cl := range o.claims {
		if from, ours := stored[p]; !ours || !cl.continues(from) {
			o.revoke(cl)
		}
	}
	for p, from := range stored {
		if o.claims[p] == nil {
			o.claim(p, from)
		}
	}
	o.draining = false
	o.delivery.wake()
}

func (o owner) Confirmed(until time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lease = until.Sub(o.born)
	o.delivery.wake()
}

func (o owner) Drain(ctx context.Context) {
	o.mu.Lock()
	o.draining = true
	o.delivery.drain(ctx)
	err := o.flush(ctx, flushTimeout)
	o.mu.Unlock()
	if err != nil && ctx.Err() == nil {
		o.config.Logger.Warn("finished messages may come again after this rebalance", "error", err)
	}
}

func (o owner) Lost() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, cl := range o.claims {
		o.revoke(cl)
	}
	o.delivery.abort()
}

func (o owner) Unreachable(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.silences++
	o.silence = err
	o.settled.broadcast()
}

func (o owner) Uncommitted() (group.Checkpoints, func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	checkpoints, versions := group.Checkpoints{}, map[*claim]int64{}
	for p, cl := range o.claims {
		if version := cl.progress.Version(); version > cl.storedVersion {
			checkpoints[p], versions[cl] = cl.progress.Checkpoint(), version
		}
	}
	return checkpoints, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		for cl, version := range versions {
			cl.storedVersion, cl.storedOffset = version, checkpoints[cl.partition].Offset
		}
		o.settled.broadcast()
	}
}
