package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/history"
)

// roundLength is how long faults go on before all are healed and progress is demanded.
const roundLength = 15 * time.Second

// openShop starts a process for each role, and a second for each that shares work.
func (r *rig) openShop(ctx context.Context, common spec) error {
	cast := []role{sender, sender, transactor, checkout, relay, relay, billing, billing, auditor, auditor, invoicer, invoicer}
	if r.redis != "" {
		cast = append(cast, mailer, mailer)
	}
	common.Rate, common.SegmentBytes = float64(r.rate)/4, segmentBytes // four of them produce
	clients := make([]spec, len(cast))
	for i := range clients {
		clients[i] = common
		clients[i].Role = cast[i]
	}
	topics := []string{ordersTopic, eventsTopic, invoicesTopic}
	if common.Clicks {
		topics = append(topics, clicksTopic)
	}
	if err := r.assemble(ctx, common, clients, topics...); err != nil {
		return err
	}
	if err := each(r.clients(), (*process).start); err != nil {
		return err
	}
	return r.demandProgress(ctx)
}

// torment runs rounds of faults for the run's duration.
func (r *rig) torment(ctx context.Context, plan func(time.Duration) []fault) error {
	var surveyor sync.WaitGroup
	defer surveyor.Wait()
	surveying, stop := context.WithCancel(ctx)
	defer stop()
	groups := r.groups()
	surveyor.Go(func() { r.survey(surveying, groups) })

	began, slowest := time.Now(), time.Duration(0)
	defer func() {
		r.counts = append(r.counts, fmt.Sprintf("slowest recovery: %v", slowest.Round(100*time.Millisecond)))
	}()
	for told := began; time.Since(began) < r.duration; {
		length := min(roundLength, r.duration-time.Since(began))
		end := time.After(length)
		r.round(ctx, plan(length))
		healed := time.Now()
		if err := r.ledgers.glance(ctx); err != nil {
			return err
		}
		if err := r.demandProgress(ctx); err != nil {
			return err
		}
		slowest = max(slowest, time.Since(healed))
		r.record(history.Event{Kind: history.Remark, Note: "all have made progress"})
		select {
		case <-end:
		case <-ctx.Done():
			return ctx.Err()
		}
		if time.Since(told) > time.Minute {
			told = time.Now()
			fmt.Fprintf(r.out, "%v: %d faults, no stall\n", time.Since(began).Round(time.Second), r.faults.total)
		}
	}
	return nil
}

// closeShop lets the work end, reads everything back and checks it.
func (r *rig) closeShop(ctx context.Context) error {
	if err := r.drain(ctx); err != nil {
		return err
	}
	if err := r.readLogs(ctx, ordersTopic, eventsTopic, invoicesTopic); err != nil {
		return err
	}
	if err := r.readLedgers(ctx); err != nil {
		return err
	}
	return errors.Join(context.Cause(ctx), r.check(history.Ack, history.Commit, history.Poll, history.Position, history.Stored, history.Effect, history.Replica))
}

func runFaults(ctx context.Context, r *rig) error {
	if err := r.openShop(ctx, spec{}); err != nil {
		return err
	}
	if err := r.torment(ctx, r.planner().harsh); err != nil {
		return err
	}
	return r.closeShop(ctx)
}

func runSoak(ctx context.Context, r *rig) error {
	// The stores refuse a message that is older, so this must exceed any lag.
	r.ledgers.Retention = max(3*time.Minute, r.duration/5)
	if err := r.openShop(ctx, spec{Clicks: true, Gauge: r.gaugeInterval()}); err != nil {
		return err
	}
	if err := r.torment(ctx, r.planner().mild); err != nil {
		return err
	}
	var elders []*process
	for _, p := range r.processes {
		if p.spec.Life == 1 {
			elders = append(elders, p)
		}
	}
	if err := errors.Join(r.judge(elders, 0), r.awaitRetention(ctx)); err != nil {
		return err
	}
	return r.closeShop(ctx)
}

// awaitRetention demands that no partition of the clicks holds much more than it should retain.
func (r *rig) awaitRetention(ctx context.Context) error {
	const most = (clicksBytes + 2*segmentBytes) / clickBytes
	ends, err := r.ends(ctx, clicksTopic)
	if err != nil {
		return err
	}
	return r.await(ctx, func(ctx context.Context) error {
		starts, err := r.observer.list(ctx, earliest, readUncommitted, clicksTopic)
		if err != nil {
			return err
		}
		var sent, removed int64
		for p, start := range starts {
			if sent, removed = sent+ends[p], removed+start; ends[p]-start > most {
				return fmt.Errorf("%v still holds %d messages, where retention should leave %d at most", p, ends[p]-start, most)
			}
		}
		r.counts = append(r.counts, fmt.Sprintf("removed by retention: %d of %d clicks", removed, sent))
		return nil
	})
}
