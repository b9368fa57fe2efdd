package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/internal/fetch"
	"github.com/onceward/onceward/internal/handling"
)

// The causes of a GapError.
var (
	// ErrDeleted means that retention, or a person, removed records that the group had not read.
	ErrDeleted = errors.New("records were deleted before the group read them")
	// ErrTruncated means that the log has lost records that the group has read, as
	// after an unclean election. Others may stand at their offsets.
	ErrTruncated = errors.New("the log was truncated")
	// ErrRecreated means that the topic was deleted, and another created under its name.
	ErrRecreated = errors.New("the topic was created anew")
)

// GapError means that the log does not lead on from where the group is. The
// consumer stops there, unless Config.SkipGap says otherwise. It wraps its Cause
// and kafka.OffsetOutOfRange.
type GapError struct {
	Topic     string
	Partition int
	// Cause is ErrDeleted, ErrTruncated or ErrRecreated.
	Cause error
	// Offset is the one that was to be read next.
	Offset int64
	// LogStart is the log's first offset, and LogEnd the one after its last.
	LogStart, LogEnd int64
	// Resume is the latest offset from which surely nothing in the log is passed
	// over. It is LogStart, unless the leader can tell where a truncation cut.
	Resume int64
}

func (e *GapError) Error() string {
	what := fmt.Sprintf("%v: the group is at offset %d, and the log now runs from %d to %d", e.Cause, e.Offset, e.LogStart, e.LogEnd)
	if errors.Is(e.Cause, ErrDeleted) {
		what = fmt.Sprintf("offsets %d to %d were deleted before the group read them", e.Offset, e.LogStart-1)
	}
	return fmt.Sprintf("topic %q partition %d: %s; to go on at offset %d, set Config.SkipGap or commit that for the group",
		e.Topic, e.Partition, what, e.Resume)
}

// Unwrap returns Cause and kafka.OffsetOutOfRange.
func (e *GapError) Unwrap() []error { return []error{e.Cause, kafka.OffsetOutOfRange} }

func gapError(p group.Partition, gap *fetch.GapError) *GapError {
	causes := [...]error{fetch.Deleted: ErrDeleted, fetch.Truncated: ErrTruncated, fetch.Recreated: ErrRecreated}
	return &GapError{
		Topic: p.Topic, Partition: int(p.Number), Cause: causes[gap.Loss],
		Offset: gap.Offset, LogStart: gap.Start, LogEnd: gap.End, Resume: gap.Resume.Offset,
	}
}

// cross goes on after a gap if the user wants that, and else returns it. Either
// way the messages before it come first: this may be the last copy of them.
func (f *feeder) cross(ctx context.Context, gap *fetch.GapError) error {
	c, skip := f.consumer, false
	if c.config.SkipGap != nil {
		if err := handling.Guard(func() error { skip = c.config.SkipGap(gapError(f.partition, gap)); return nil }); err != nil {
			return fmt.Errorf("Config.SkipGap: %w", err)
		}
	}
	if skip {
		c.config.Logger.Warn("skipping a gap, as Config.SkipGap asks", "gap", gapError(f.partition, gap))
	} else {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.config.DrainTimeout)
		defer cancel()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	err := f.drained.Await(ctx, &c.mu, func() bool { return f.progress.Oldest() < 0 })
	if !skip {
		return gap
	}
	if err != nil {
		return err
	}
	f.progress.Restart(gap.Resume.Offset, gap.Resume.Epoch, gap.Resume.TopicID)
	c.member.CommitSoon()
	c.fetcher.Close(f.stream)
	f.open()
	return nil
}
