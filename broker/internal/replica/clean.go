package replica

import (
	"context"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/beat"
	"github.com/onceward/onceward/broker/internal/log"
)

// cleanTicks is the period of retention and compaction.
const cleanTicks = 10

// cleanRounds removes what topics no longer need, until ctx ends.
func (s *Set) cleanRounds(ctx context.Context) {
	var lull beat.Lull
	// timed has the partitions in which work falls due without an event.
	var timed []*Partition
	for {
		select {
		case <-time.After(beat.Until(cleanTicks * s.Tick)):
		case <-ctx.Done():
			return
		}
		round := timed
		if timed = nil; !lull.Skips(s.Events()) {
			round = s.All()
		}
		image, budget := s.image.Load(), int(scrubRate*(cleanTicks*s.Tick).Seconds())
		for _, p := range round {
			if image.Deleted(p.id.Topic) {
				s.destroy(p, image.Buried(p.id.Topic))
				continue
			}
			now := time.Now()
			ages := p.clean(ctx, now)
			if budget = p.scrub(ctx, budget, now); ages || p.upkeep.from < p.upkeep.upTo {
				timed = append(timed, p)
			}
		}
	}
}

// destroy removes files only if their topic's deletion is on record, or this run has seen it.
func (s *Set) destroy(p *Partition, buried bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !buried && !p.retired {
		if files, err := s.FS.List(p.dir); err != nil || len(files) > 0 {
			if !p.orphaned {
				s.Logger.Warn("the metadata knows nothing of a log's topic; delete the folder if you have no use for it", "log", p.dir)
			}
			p.orphaned = true
			return
		}
	}
	p.retire()
	if err := p.log.Destroy(); err != nil {
		_ = p.storageError(err) // a later round tries again
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.partitions, p.id)
}

// clean applies retention as leader, whose followers do as it does. Each replica compacts by itself.
// It reports whether the mere passing of time may soon give it more to do.
func (p *Partition) clean(ctx context.Context, now time.Time) (ages bool) {
	p.mu.Lock()
	topic, leading, stable := p.topic, p.isr, p.log.Stable(p.hw)
	if topic == nil || p.failure.active {
		p.mu.Unlock()
		return topic != nil
	}
	copied := leading.advancing(now.Add(-p.set.LagTime))
	err := errors.Join(p.forgetProducers(now), p.log.RollIfOlder(topic.SegmentAge(), now))
	p.mu.Unlock()
	p.complain(ctx, err)
	if before, maxBytes := topic.Retention(now); leading != nil && (before >= 0 || maxBytes >= 0) {
		start, err := p.log.Expired(before, maxBytes, stable) // which may have many summaries to read
		p.mu.Lock()
		if p.isr == leading && p.topic == topic {
			_ = p.deleteBefore(start) // it has been logged
		}
		p.mu.Unlock()
		p.complain(ctx, err)
	}
	if topic.Compact {
		p.complain(ctx, p.log.Compact(ctx, log.Compaction{UpTo: stable, Copied: copied, Policy: topic.Compaction(), Now: now, Writer: &p.mu}))
	}
	return topic.Compact || topic.RetentionMillis != nil && *topic.RetentionMillis >= 0 || topic.SegmentMillis != nil
}

func (p *Partition) complain(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		_ = p.storageError(err)
	}
}

func (p *Partition) deleteBefore(offset int64) error {
	if offset <= p.log.Start() {
		return nil
	}
	if err := p.log.DeleteBefore(offset); err != nil {
		return p.storageError(err)
	}
	p.onAppend.wake()
	return nil
}

// DeleteRecords moves the log's start up to offset, or to the high watermark if
// that is -1. It returns the start once the whole ISR has it.
func (p *Partition) DeleteRecords(ctx context.Context, offset int64) (start int64, err error) {
	w := NewWatcher()
	defer p.Forget(w)
	for leaderEpoch := int32(AnyEpoch); ; {
		p.mu.Lock()
		if offset == LatestOffset {
			offset = p.hw
		}
		start, err = p.deleteAsLeader(leaderEpoch, offset)
		leaderEpoch = p.state.LeaderEpoch
		p.onCommit.add(w)
		p.mu.Unlock()
		if err != nil || start >= offset {
			return start, err
		}
		select {
		case <-w:
		case <-ctx.Done():
			return -1, kafka.RequestTimedOut
		}
	}
}

func (p *Partition) deleteAsLeader(leaderEpoch int32, offset int64) (start int64, err error) {
	switch {
	case p.checkLeader(leaderEpoch) != nil:
		return -1, kafka.NotLeaderForPartition
	case p.topic.NoDelete:
		return -1, kafka.PolicyViolation
	case offset < 0 || offset > p.hw:
		return -1, kafka.OffsetOutOfRange
	}
	if err := p.deleteBefore(offset); err != nil {
		return -1, err
	}
	return p.isr.lowWatermark(p.log.Start()), nil
}
