package main

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/history"
)

const (
	// At this rate and size the producer's buffer is full in about a second.
	awayRate    = 2000
	awayPadding = 16 << 10
	// awayBuffer is the default of BufferBytes.
	awayBuffer     = 32 << 20
	awayCeilingKiB = 3 * awayBuffer >> 10
)

// runAway kills every broker under a busy producer. Once they are back, all that
// it took must be stored, once and in order.
func runAway(ctx context.Context, r *rig) error {
	client := spec{Role: sender, Rate: awayRate, Padding: awayPadding, Gauge: r.gaugeInterval()}
	if err := r.assemble(ctx, spec{}, []spec{client}, ordersTopic); err != nil {
		return err
	}
	p := r.clients()[0]
	if err := p.start(); err != nil {
		return err
	}
	if err := r.awaitWork(ctx, p, 0); err != nil {
		return err
	}
	if err := each(r.brokers(), kill); err != nil {
		return err
	}
	r.faults.add(brokerKind + " SIGKILL")
	if err := r.await(ctx, func(context.Context) error { return filled(p) }); err != nil {
		return err
	}
	pause(ctx, r.duration)
	for p.sampleCount() < minSamples && ctx.Err() == nil { // as on a busy machine
		pause(ctx, client.Gauge)
	}
	if err := r.judge(r.clients(), awayCeilingKiB); err != nil {
		return err
	}

	back, before := time.Now(), p.work.Load()
	if err := each(r.brokers(), (*process).start); err != nil {
		return err
	}
	err := r.await(ctx, func(context.Context) error {
		if stored := p.work.Load() - before; stored*awayPadding < awayBuffer {
			return fmt.Errorf("%s has had %d messages stored, which is less than its buffer", p.spec.Name, stored)
		}
		return nil
	})
	if err != nil {
		return err
	}
	r.counts = append(r.counts, fmt.Sprintf("the buffer was stored %v after the brokers' start", time.Since(back).Round(100*time.Millisecond)))
	if err := terminate(p); err != nil {
		return err
	}
	if err := r.readLogs(ctx, ordersTopic); err != nil {
		return err
	}
	return r.check(history.Ack, history.Stored, history.Replica)
}

// filled goes by the messages, since the heap holds each of them twice. Once they nearly
// fill the buffer, it drops the samples of the time before.
func filled(p *process) error {
	if p.queued.Load()*awayPadding < awayBuffer*19/20 {
		return fmt.Errorf("%s has not filled its buffer", p.spec.Name)
	}
	p.takeSamples()
	return nil
}
