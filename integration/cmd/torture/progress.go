package main

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// patience is how long a healed system may go without the progress that is demanded of it.
	patience = time.Minute
	// longWait is from when such a wait is worth a line of output.
	longWait     = 15 * time.Second
	pollInterval = 100 * time.Millisecond
)

// await repeats check until it passes. If that takes too long, it reports a stall.
func (r *rig) await(ctx context.Context, check func(context.Context) error) error {
	for began, told := time.Now(), false; ; {
		attempt, cancel := context.WithTimeout(ctx, patience/6)
		err := check(attempt)
		cancel()
		switch waited := time.Since(began); {
		case err == nil:
			return nil
		case waited > patience:
			return fmt.Errorf("stall: after %v without a fault, %w", patience, err)
		case waited > longWait && !told:
			told = true
			fmt.Fprintf(r.out, "%s: after %v without a fault, %v\n", time.Now().Format(time.TimeOnly), longWait, err)
		case !pause(ctx, pollInterval):
			return ctx.Err()
		}
	}
}

func (r *rig) groups() []role {
	var groups []role
	for _, p := range r.clients() {
		if group := p.spec.Role; group.topics() != nil && !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	return groups
}

// demandProgress waits until the replicas are in sync, each producer has had a
// success, and relays and groups have dealt with all that came before the call.
func (r *rig) demandProgress(ctx context.Context) error {
	healed := time.Now()
	if err := r.await(ctx, r.observer.inSync); err != nil {
		return err
	}
	for _, p := range r.where(role.produces) {
		if err := r.awaitWork(ctx, p, p.work.Load()); err != nil {
			return err
		}
	}
	if err := r.awaitRelays(ctx, healed); err != nil {
		return err
	}
	_, err := r.awaitGroups(ctx)
	return err
}

// awaitWork waits for p to have had more successes than before.
func (r *rig) awaitWork(ctx context.Context, p *process, before int64) error {
	return r.await(ctx, func(context.Context) error {
		if p.work.Load() == before {
			return fmt.Errorf("%s has had no success", p.spec.Name)
		}
		return nil
	})
}

func (r *rig) awaitRelays(ctx context.Context, upTo time.Time) error {
	return r.await(ctx, func(ctx context.Context) error {
		backlog, err := r.ledgers.box.Backlog(ctx)
		if err == nil && backlog.Messages > 0 && backlog.Oldest.Before(upTo) {
			err = fmt.Errorf("the outbox holds %d rows, one since %s", backlog.Messages, backlog.Oldest.Format(time.TimeOnly))
		}
		return err
	})
}

func (r *rig) ends(ctx context.Context, topics ...string) (ends offsets, err error) {
	err = r.await(ctx, func(ctx context.Context) (err error) {
		ends, err = r.observer.list(ctx, latest, readUncommitted, topics...)
		return err
	})
	return ends, err
}

// awaitGroups waits for every group to reach the present ends, which it returns.
func (r *rig) awaitGroups(ctx context.Context) (offsets, error) {
	ends, err := r.ends(ctx, ordersTopic, eventsTopic)
	for _, group := range r.groups() {
		if err == nil {
			err = r.awaitGroup(ctx, group, ends)
		}
	}
	return ends, err
}

// awaitGroup takes a group for stalled only if it comes no closer to ends.
func (r *rig) awaitGroup(ctx context.Context, group role, ends offsets) error {
	for least := int64(math.MaxInt64); least > 0; pause(ctx, pollInterval) {
		err := r.await(ctx, func(ctx context.Context) error {
			found, err := committed(ctx, r.observer, group)
			if err != nil {
				return err
			}
			var lag int64
			for p, offset := range found {
				lag += max(ends[p]-max(offset, 0), 0)
			}
			if lag >= least {
				return fmt.Errorf("group %s stays at %v, short of %v", group, found, ends)
			}
			least = lag
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// drain ends the clients, each once nothing is left for it to do.
func (r *rig) drain(ctx context.Context) error {
	if err := each(r.where(role.produces), terminate); err != nil {
		return err
	}
	if err := r.awaitRelays(ctx, time.Now().Add(patience)); err != nil {
		return err
	}
	if err := each(r.where(func(r role) bool { return r == relay }), terminate); err != nil {
		return err
	}
	for settled := false; !settled; { // a transaction that was left open ends with a marker
		reached, err := r.awaitGroups(ctx)
		if err != nil {
			return err
		}
		ends, err := r.ends(ctx, ordersTopic, eventsTopic)
		if err != nil {
			return err
		}
		settled = maps.Equal(reached, ends)
	}
	err := r.await(ctx, func(ctx context.Context) error {
		waiting, err := r.ledgers.store.Waiting(ctx)
		if err == nil && waiting.Messages > 0 {
			err = fmt.Errorf("%d messages are parked, %d of them for good", waiting.Messages, waiting.Permanent)
		}
		return err
	})
	if err != nil {
		return err
	}
	return each(r.clients(), terminate)
}
