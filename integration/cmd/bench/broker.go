package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	loadWork    = "franz-go writes keyed 256-byte records to 6 partitions of 3 replicas, acks=all, and reads them meanwhile"
	loadRecords = 600_000
	settleTime  = 250 * time.Millisecond
	kafkaWarmUp = 20 * time.Second

	// shippedJVM is what Kafka's start script sets.
	shippedJVM = "-Xms1g -Xmx1g -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35 " +
		"-XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15"
	throughputJVM = "-Xms1g -Xmx1g -XX:+UseParallelGC -XX:+AlwaysPreTouch -XX:+UseTransparentHugePages"
	largeFetches  = " replica.fetch.max.bytes=8388608 replica.fetch.response.max.bytes=33554432"
)

// clusterTrial is a trial on a cluster of either kind.
type clusterTrial func(ctx context.Context, c *cluster, size int) ([]float64, error)

func brokerNoSync(ctx context.Context, r *rig) (contest, error) {
	ours, err := r.onOurs(ctx, false, load)
	return contest{
		work: loadWork + "; neither broker syncs", size: r.sized(loadRecords), ours: ours,
		peer: r.searchKafka(r.warmKafka(kafkaWarmUp, load),
			kafkaTuning{throughputJVM, "num.network.threads=2 num.io.threads=2" + largeFetches}, kafkaTuning{JVM: shippedJVM}),
	}, err
}

func brokerSync(ctx context.Context, r *rig) (contest, error) {
	// The broker's default for flush.messages. More fetchers let a follower sync several partitions at once.
	const flush = "log.flush.interval.messages=1"
	ours, err := r.onOurs(ctx, true, load)
	return contest{
		work: loadWork + "; both brokers sync before they acknowledge", size: r.sized(loadRecords), ours: ours,
		peer: r.searchKafka(r.warmKafka(kafkaWarmUp, load),
			kafkaTuning{throughputJVM, flush + " num.replica.fetchers=2" + largeFetches}, kafkaTuning{shippedJVM, flush}),
	}, err
}

// onOurs measures on one cluster of ours, and profiles on another.
func (r *rig) onOurs(ctx context.Context, sync bool, measure clusterTrial) (trial, error) {
	c, err := r.startOurs(ctx, sync)
	return func(ctx context.Context, run run) ([]float64, error) {
		if run.profile == "" {
			return measure(ctx, c, run.size)
		}
		watched, err := r.layOurs(sync, run.profile)
		if err == nil {
			err = watched.start(ctx)
		}
		if err != nil {
			return nil, err
		}
		figures, err := measure(ctx, watched, run.size)
		return figures, errors.Join(err, watched.stop())
	}, err
}

func load(ctx context.Context, c *cluster, n int) ([]float64, error) {
	return loadBy(ctx, c, n, usualWriter)
}

// loadBy times n records from the first write until all are acknowledged and read.
// By then both clients are connected, and every follower is fetching.
func loadBy(ctx context.Context, c *cluster, n int, writing writerTuning) ([]float64, error) {
	return c.withTopic(ctx, func(t topic) ([]float64, error) {
		writer, err := openWriter(ctx, t.addrs, t.name, writing)
		if err != nil {
			return nil, err
		}
		defer writer.client.Close()
		reader, err := franz(t.addrs, readerTuning{PartitionBytes: 4 << 20, Pooled: true}.options(t.name)...)
		if err != nil {
			return nil, err
		}
		defer reader.Close()
		var a audit
		if err := a.readUntil(ctx, reader, primers); err != nil {
			return nil, err
		}
		// An earlier run's files must not be deleted or written out at this one's cost.
		time.Sleep(settleTime)
		syscall.Sync()

		began := time.Now()
		group, during := errgroup.WithContext(ctx)
		group.Go(func() error { return writer.write(during, n) })
		group.Go(func() error { return a.readUntil(during, reader, primers+n) })
		if err := group.Wait(); err != nil {
			return nil, err
		}
		took := time.Since(began)

		stored, err := t.length(ctx)
		if err == nil && stored != primers+n {
			err = fmt.Errorf("%w: the topic holds %d records for %d", errWrongWork, stored, primers+n)
		}
		return perSecond(n, took), errors.Join(err, a.complete(n))
	})
}
