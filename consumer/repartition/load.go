package repartition

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/header"
)

// load returns the stored state, or a new one, if the topics agree with it.
// Unless this copier has fenced all others, one of them may be moving it on.
func (c *copier) load(ctx context.Context, fenced bool) (*state, error) {
	source, err := c.bounds(ctx)
	if err != nil {
		return nil, err
	}
	asked := slices.Concat(group.Partitions(c.config.Source, len(source)), group.Partitions(c.config.Destination, c.config.Partitions))
	var stored group.Checkpoints
	err = c.patiently(ctx, func() (err error) {
		stored, err = group.Offsets(ctx, c.cluster, c.config.Logger, c.config.name(), asked, fenced)
		return err
	})
	if err != nil {
		return nil, err
	}
	starts := make([]int64, len(source))
	for i, p := range source {
		// The high watermark, since acknowledged messages may stand behind an open transaction.
		if starts[i] = p.Start; i == len(c.ends) {
			c.ends = append(c.ends, p.HighWatermark)
		}
	}
	s, err := restore(c.config, plan{
		Version: stateVersion, Method: c.router.how, Placement: c.placement,
		Source: c.config.Source, SourceID: hex.EncodeToString(c.sourceID[:]), SourcePartitions: len(source),
		DestinationID: hex.EncodeToString(c.destinationID[:]), Partitions: c.config.Partitions,
	}, starts, stored)
	if err != nil {
		return nil, err
	}
	for i, at := range s.cursors {
		if fenced && at.Offset > source[i].HighWatermark {
			return nil, fmt.Errorf("source partition %d: %w", i, truncated(at.Offset))
		}
	}
	// A destination must be unused to begin with. Later it is checked once a call.
	if !s.resumed && fenced || s.resumed && c.state == nil && !c.config.AllowForeign {
		err = c.patiently(ctx, func() error { return c.findForeign(ctx, s, fenced) })
	}
	return s, err
}

// findForeign looks for a committed message after those that s accounts for.
func (c *copier) findForeign(ctx context.Context, s *state, fenced bool) error {
	starts, err := c.cluster.ListOffsets(ctx, c.config.Destination, cluster.Earliest)
	if err != nil {
		return err
	}
	ends, err := c.cluster.ListOffsets(ctx, c.config.Destination, cluster.Latest)
	if err != nil {
		return err
	}
	rest := consumer.Range{Topic: c.config.Destination, Offsets: map[int]int64{}}
	for i := range min(len(starts), len(ends), len(s.written)) {
		if !s.resumed && starts[i] > 0 { // they may have been the copies, and have been read
			return fmt.Errorf("%w: it has had messages (partition %d starts at offset %d), and group %q knows of no copy into it: copy into a new topic",
				ErrMismatch, i, starts[i], c.config.name())
		}
		rest.Offsets[i] = min(max(s.written[i], starts[i]), ends[i])
	}
	reader := consumer.Config{Brokers: c.config.Brokers, Dialer: c.config.Dialer, Logger: c.config.Logger}
	for m, err := range consumer.Scan(ctx, reader, rest) {
		if err != nil {
			return err
		}
		_, isCopy := header.FirstPlaceOf(&m.Message.Message)
		switch {
		case !s.resumed:
			return fmt.Errorf("%w: it is not empty (partition %d, offset %d), and group %q knows of no copy into it: copy into a new topic",
				ErrMismatch, m.Partition, m.Offset, c.config.name())
		case fenced || !isCopy:
			return fmt.Errorf("%w: partition %d has one at offset %d, and older messages of its key might now come after it", ErrForeign, m.Partition, m.Offset)
		}
	}
	return nil
}
