package consumer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/internal/handling"
)

// owner is a Consumer as a group.Owner, whose methods would be exported otherwise.
type owner struct{ *Consumer }

func (o owner) Assigned(a group.Assignment) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.identity = a.Identity
	for _, cl := range o.claimsWhere(nil) {
		from, ours := a.Stored[cl.partition]
		if ours && !cl.continues(from) || !ours && !slices.Contains(a.Leaving, cl.partition) {
			o.revoke(cl)
		}
	}
	o.reportLost()
	for p, from := range a.Stored {
		if o.claims[p] != nil {
			continue
		}
		if int(p.Number) < a.FirstCounts[p.Topic] {
			o.claim(p, from, o.config.Start)
		} else {
			o.claim(p, from, StartEarliest)
		}
	}
	staying := o.claimsWhere(func(cl *claim) bool {
		_, ours := a.Stored[cl.partition]
		return ours
	})
	o.announce("OnAssigned", o.config.OnAssigned, staying, true)
	for _, cl := range staying {
		cl.setStopped(false)
	}
}

func (o owner) Release(ctx context.Context, partitions []group.Partition) {
	o.mu.Lock()
	defer o.mu.Unlock()
	leaving := o.claimsWhere(func(cl *claim) bool { return slices.Contains(partitions, cl.partition) })
	o.stopWork(ctx, leaving, true)
	for _, cl := range leaving {
		if ctx.Err() == nil {
			o.revoke(cl)
		}
	}
}

func (o owner) Drain(ctx context.Context, eager bool) (drained bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	// A transaction cannot commit offsets across a change of generation, so
	// Transform stops for every rebalance.
	if !eager && !o.transactional {
		return false
	}
	o.stopWork(ctx, o.claimsWhere(nil), eager)
	return true
}

// stopWork lets what is under way in the claims finish, and commits it. It
// announces them as revoked if others may have them next. o.mu must be held.
func (o owner) stopWork(ctx context.Context, claims []*claim, announce bool) {
	for _, cl := range claims {
		cl.setStopped(true)
	}
	o.delivery.drain(ctx)
	if r, ok := o.delivery.(*runner); ok && o.transactional && len(r.workersOn(func(cl *claim) bool { return cl.stopped })) > 0 {
		// A transaction that will not end may yet commit, so what is known here of the offsets is void.
		for _, cl := range claims {
			o.revoke(cl)
		}
	}
	claims = slices.DeleteFunc(slices.Clone(claims), func(cl *claim) bool { return cl.revoked })
	if err := o.flush(ctx, claims, flushTimeout); err != nil && ctx.Err() == nil {
		o.mu.Unlock()
		o.config.Logger.Warn("finished messages may come again after this rebalance", "error", err)
		o.mu.Lock()
	}
	if announce && ctx.Err() == nil {
		o.announce("OnRevoked", o.config.OnRevoked, claims, false)
	}
}

func (o owner) Lost() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.flushed {
		o.announce("OnRevoked", o.config.OnRevoked, o.claimsWhere(nil), false)
	}
	for _, cl := range o.claimsWhere(nil) {
		o.revoke(cl)
	}
	o.lease = 0
	o.reportLost()
}

func (o owner) reportLost() {
	lost := o.lost
	o.lost = nil
	o.announce("OnLost", o.config.OnLost, lost, false)
}

// announce tells callback of those claims for which owned is news. It releases o.mu meanwhile.
func (o owner) announce(name string, callback func([]Partition), claims []*claim, owned bool) {
	var partitions []Partition
	for _, cl := range claims {
		if cl.announced != owned {
			cl.announced = owned
			partitions = append(partitions, exported(cl.partition))
		}
	}
	if callback == nil || len(partitions) == 0 {
		return
	}
	o.mu.Unlock()
	defer o.mu.Lock()
	if err := handling.Guard(func() error { callback(partitions); return nil }); err != nil {
		o.halt(fmt.Errorf("the callback %s: %w", name, err))
	}
}

func (o owner) Owned() []group.Partition {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Keys(o.claims))
}

func (o owner) Confirmed(until time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lease = until.Sub(o.born)
	o.delivery.wake()
}

// Failed cancels the handlers of a member that is cut off. The end of the lease
// alone does not show that, as a long rebalance renews none. A transaction is
// left to the coordinator, which refuses a former member's.
func (o owner) Failed() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if r, ok := o.delivery.(*runner); ok && !o.transactional && !o.mayStart() {
		for _, w := range r.workersOn(func(*claim) bool { return true }) {
			w.cancel(errCutOff)
		}
	}
}

func (o owner) Unreachable(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.silences++
	o.silence = err
	o.settled.Broadcast()
}

func (o owner) Uncommitted() (group.Checkpoints, func([]group.Partition)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.transactional {
		return nil, nil
	}
	type pending struct {
		*claim
		version int64
	}
	checkpoints, sent := group.Checkpoints{}, map[group.Partition]pending{}
	for p, cl := range o.claims {
		if version := cl.progress.Version(); version > cl.storedVersion {
			checkpoints[p], sent[p] = cl.progress.Checkpoint(), pending{cl, version}
		}
	}
	return checkpoints, func(taken []group.Partition) {
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, p := range taken {
			if cl, ok := sent[p]; ok {
				cl.storedVersion, cl.storedOffset = cl.version, checkpoints[p].Offset
			}
		}
		o.settled.Broadcast()
	}
}
