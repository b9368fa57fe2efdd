package repartition

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/producer"
)

const (
	// watchEvery is how often the copy looks at what has become of its topics.
	watchEvery = time.Second
	// absence is how long brokers may deny a topic before it is taken for deleted.
	absence = 2 * time.Second
	// stallPatience is how long the copy waits for the rest of the source before it says so.
	stallPatience = 10 * time.Second
	// renewEvery is how often all offsets are committed, as Kafka lets each expire.
	renewEvery = time.Hour
)

var errGrown = errors.New("the source has gained partitions")

// copier is one call of Shuffle or Coalesce.
type copier struct {
	config    Config
	router    router
	placement uint32
	cluster   *cluster.Client
	admin     *admin.Client
	// producer is never replaced, as a new one would take the copy back from a later run.
	producer *producer.Producer

	sourceID, destinationID [16]byte
	lastSeen                time.Time // of both topics
	retention               int64     // the age in ms beyond which a message is warned of

	state    *state  // as committed
	starts   []int64 // where this call began, by source partition
	ends     []int64 // of the source when this call began, or as last seen if it follows
	progress Progress
	moved    time.Time // when progress last did, or the copy warned that it does not
}

func newCopier(config Config, how method) (*copier, error) {
	c := &copier{config: config.withDefaults(how)}
	var err error
	c.cluster, err = cluster.New(config.Brokers, config.Dialer)
	if err := errors.Join(err, c.config.check(how)); err != nil {
		return nil, err
	}
	c.router = newRouter(c.config, how)
	if c.placement, err = c.router.signature(); err != nil {
		return nil, err
	}
	c.admin, err = admin.New(config.Brokers, config.Dialer)
	return c, err
}

func (c *copier) close() {
	if c.producer != nil {
		_ = c.producer.Close() // every transaction has had its own result
	}
	c.admin.Close()
	c.cluster.Close()
}

func (c *copier) run(ctx context.Context) error {
	destination, err := c.prepare(ctx)
	if err != nil {
		return err
	}
	c.retention = destination.retention(retentionTime)
	c.producer, err = producer.New(producer.Config{
		Brokers: c.config.Brokers, Dialer: c.config.Dialer, Logger: c.config.Logger, Compression: c.config.Compression,
		TransactionalID: c.config.name(), MaxBatchBytes: destination.batchBytes(), CloseTimeout: time.Second,
		Balancer: kafka.BalancerFunc(func(m kafka.Message, _ ...int) int { return m.Partition }),
	})
	if err != nil {
		return err
	}
	for pause := retry.New(20*time.Millisecond, time.Second); ; {
		switch err := c.resume(ctx); {
		case errors.Is(err, producer.ErrFenced):
			return ErrTakenOver
		case !passing(err) || pause.Wait(ctx) != nil:
			return err
		case !errors.Is(err, errGrown):
			c.config.Logger.Warn("going on from the last commit", "reason", err)
		}
	}
}

// passing reports whether the copy may go on from its stored state after err.
func passing(err error) bool {
	return errors.Is(err, errGrown) || errors.Is(err, producer.ErrOutcomeUnknown) || errors.Is(err, producer.ErrTransactionTimeout) ||
		errors.Is(err, kafka.InvalidTransactionState) || errors.Is(err, kafka.InvalidProducerEpoch) ||
		errors.Is(err, kafka.OutOfOrderSequenceNumber) || errors.Is(err, kafka.UnknownProducerId)
}

// resume copies from the stored state on, until the end or the first failure.
func (c *copier) resume(ctx context.Context) error {
	// This fences every earlier run and settles its transaction, so the state stands still.
	if err := c.producer.Transact(ctx, func(*producer.Tx) error { return nil }); err != nil {
		return err
	}
	stored, err := c.load(ctx, true)
	if err != nil {
		return err
	}
	if err := c.store(ctx, stored); err != nil {
		return err
	}
	if stored.grown {
		c.config.Logger.Warn("the source has gained partitions since the copy began: a key that has moved keeps only its order within each")
	}
	c.adopt(stored)
	pieces, stop := c.read(ctx)
	defer stop()
	watch, renew := time.NewTicker(watchEvery), time.NewTicker(renewEvery)
	defer watch.Stop()
	defer renew.Stop()
	for err == nil && ctx.Err() == nil && (c.config.Follow || c.progress.Left > 0) {
		select {
		case first := <-pieces:
			err = c.transact(ctx, first, pieces)
		case <-watch.C:
			c.warnOfStall()
			err = c.watch(ctx)
		case <-renew.C:
			err = c.store(ctx, c.state)
		case <-ctx.Done():
		}
	}
	if err == nil && !c.config.Follow && c.progress.Left > 0 {
		err = ctx.Err()
	}
	if err != nil {
		return err
	}
	// A commit returns before readers can see it, but the next transaction waits for that.
	last, cancel := draining(ctx)
	defer cancel()
	if err := c.store(last, c.state); err != nil {
		return err
	}
	return c.watch(last)
}

func (c *copier) store(ctx context.Context, s *state) error {
	return c.producer.Transact(ctx, func(tx *producer.Tx) error { return s.commit(ctx, tx, c.config, nil) })
}

// adopt takes s for committed, and reports on it.
func (c *copier) adopt(s *state) {
	now := Progress{SourcePartitions: len(s.cursors), Earlier: c.progress.Earlier, Left: s.left(c.ends)}
	for i, at := range s.cursors {
		if i == len(c.starts) {
			c.starts, now.Earlier = append(c.starts, at.Offset), now.Earlier+at.Messages
		}
		now.Messages += at.Messages
		now.Read += at.Offset - c.starts[i]
	}
	c.state, c.progress, c.moved = s, now, time.Now()
	c.config.OnProgress(now)
}

func (c *copier) warnOfStall() {
	for i, at := range c.state.cursors {
		if at.Offset < c.ends[i] && time.Since(c.moved) > stallPatience {
			c.config.Logger.Warn("waiting for a source partition, which an open transaction or an outage holds up", "partition", i, "offset", at.Offset)
			c.moved = time.Now()
		}
	}
}

// watch says why the copy cannot go on as it is, if the brokers know of a reason.
func (c *copier) watch(ctx context.Context) error {
	if c.cluster.Refresh(ctx, c.config.Source, c.config.Destination) != nil {
		return nil // the readers and the producer report an outage
	}
	for name, id := range map[string][16]byte{c.config.Source: c.sourceID, c.config.Destination: c.destinationID} {
		switch topic := c.cluster.Topic(name); {
		case topic == nil:
		case errors.Is(topic.Err, kafka.UnknownTopicOrPartition) && time.Since(c.lastSeen) < absence:
			c.cluster.Rotate()
			return nil
		case errors.Is(topic.Err, kafka.UnknownTopicOrPartition), topic.Err == nil && topic.ID != id:
			return fmt.Errorf("topic %q was deleted during the copy: %w", name, kafka.UnknownTopicOrPartition)
		}
	}
	c.lastSeen = time.Now()
	if destination := c.cluster.Topic(c.config.Destination); destination != nil && len(destination.Partitions) > c.config.Partitions {
		return fmt.Errorf("%w: %w", ErrMismatch, grownDestination(len(destination.Partitions)))
	}
	if source := c.cluster.Topic(c.config.Source); c.config.Follow && source != nil && len(source.Partitions) > len(c.state.cursors) {
		return errGrown
	}
	return nil
}
