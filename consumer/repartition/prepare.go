package repartition

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/retry"
)

// prepare makes sure of a destination that fits, and returns its settings. It
// fences nobody, so a call with the wrong arguments leaves a running copy alone.
func (c *copier) prepare(ctx context.Context) (settings, error) {
	ctx, cancel := context.WithTimeout(ctx, c.config.StartTimeout)
	defer cancel()
	source, err := c.describe(ctx, c.config.Source)
	if err != nil {
		return nil, err
	}
	from, to := len(source.Partitions), c.config.Partitions
	switch {
	case source.Internal:
		return nil, errors.New("the source is one of the brokers' own topics")
	case from > MaxPartitions:
		return nil, fmt.Errorf("the source has %d partitions, and the limit is %d", from, MaxPartitions)
	case c.router.how == coalesce && to > from:
		return nil, fmt.Errorf("the source has %d partitions, and coalescing cannot make %d of them: repartition it", from, to)
	}
	if _, err = c.admin.Topic(ctx, c.config.Destination); errors.Is(err, kafka.UnknownTopicOrPartition) {
		err = c.create(ctx, source)
	}
	if err != nil && !errors.Is(err, kafka.TopicAlreadyExists) {
		return nil, err
	}
	destination, err := c.describe(ctx, c.config.Destination)
	switch {
	case err != nil:
		return nil, err
	case destination.Internal:
		return nil, fmt.Errorf("%w: it is one of the brokers' own topics", ErrMismatch)
	case len(destination.Partitions) != to:
		return nil, fmt.Errorf("%w: it has %d partitions, not %d: ask for that many, or copy into a new topic", ErrMismatch, len(destination.Partitions), to)
	}
	c.sourceID, c.destinationID, c.lastSeen = source.id, destination.id, time.Now()
	stored, err := c.load(ctx, false)
	if err == nil && !stored.resumed { // what is changed once the copy has begun is meant
		if err = destination.settings.keeps(source.settings, int64((from+to-1)/to)); err != nil {
			err = fmt.Errorf("%w: %w", ErrMismatch, err)
		}
	}
	return destination.settings, err
}

func (c *copier) create(ctx context.Context, source description) error {
	if source.settings.retention(retentionBytes) < math.MaxInt64 {
		c.config.Logger.Warn("the destination does not get the source's retention.bytes, which might remove copies: set it once they are read")
	}
	return c.admin.CreateTopic(ctx, admin.NewTopic{
		Name: c.config.Destination, Partitions: int32(c.config.Partitions), Replicas: int16(len(source.Partitions[0].Replicas)), Settings: source.settings.inherit(),
	})
}

type description struct {
	admin.Topic
	id       [16]byte
	settings settings
}

func (c *copier) describe(ctx context.Context, name string) (d description, err error) {
	err = c.patiently(ctx, func() (err error) {
		if d.Topic, err = c.admin.Topic(ctx, name); err != nil {
			return err
		}
		if d.settings, err = c.admin.TopicSettings(ctx, name); err != nil {
			return err
		}
		if err := c.cluster.Refresh(ctx, name); err != nil {
			return err
		}
		if known := c.cluster.Topic(name); known != nil && known.Err == nil {
			d.id = known.ID
			return nil
		}
		return fmt.Errorf("topic %q: %w", name, kafka.UnknownTopicOrPartition)
	})
	return d, err
}

// patiently repeats try while it may be that a broker has not heard of a new topic yet.
func (c *copier) patiently(ctx context.Context, try func() error) error {
	for pause, begun := retry.New(5*time.Millisecond, 200*time.Millisecond), time.Now(); ; c.cluster.Rotate() {
		if err := try(); !errors.Is(err, kafka.UnknownTopicOrPartition) || time.Since(begun) > absence || pause.Wait(ctx) != nil {
			return err
		}
	}
}

// bounds returns the start and the high watermark of each source partition. It waits out an outage.
func (c *copier) bounds(ctx context.Context) ([]admin.Partition, error) {
	for pause := retry.New(20*time.Millisecond, time.Second); ; {
		var topic admin.Topic
		err := c.patiently(ctx, func() (err error) {
			topic, err = c.admin.Readable(ctx, c.config.Source)
			return err
		})
		if !errors.Is(err, cluster.ErrUnreachable) || pause.Wait(ctx) != nil {
			return topic.Partitions, err
		}
	}
}
