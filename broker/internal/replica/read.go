package replica

import (
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/log"
)

// Fetch asks a leader for batches.
type Fetch struct {
	// Follower is nil for a consumer, which reads only up to the high watermark.
	Follower    *controller.Registration
	LeaderEpoch int32
	Offset      int64
	// LastEpoch is that of the record before Offset, or log.NoEpoch.
	LastEpoch int32
	// MaxBytes is exceeded for one batch, unless it is 0.
	MaxBytes int
	// Committed stops a consumer at the last stable offset.
	Committed bool
	// Start is that of a follower's log.
	Start int64
	// StreamAbove, if positive, lets batches of more bytes than that come as a Stream.
	StreamAbove int
}

// Fetched is the answer to a Fetch.
type Fetched struct {
	// Batches is nil if they come as Stream.
	Batches []byte
	Stream  Stream
	// Aborted lists the aborted transactions among them, for Fetch.Committed.
	Aborted                      []log.Transaction
	Start, Stable, HighWatermark int64
	// Purge is set with Batches or Stream.
	Purge log.Purge
	// UpTo is how far the caller could read now.
	UpTo int64
	// Diverging is set if the caller's log is not a prefix of the leader's.
	Diverging *EpochEnd
}

// EpochEnd is the offset at which a leader epoch ends.
type EpochEnd struct {
	Epoch int32
	End   int64
}

// Read answers f at once. Until Forget, w is woken when there may be more to say.
func (p *Partition) Read(f Fetch, w Watcher) (Fetched, error) {
	p.mu.Lock()
	out, err := p.plan(f, w)
	leading := p.isr
	streams := err == nil && f.StreamAbove > 0 && !p.topic.Compact // which would move batches under their reader
	p.mu.Unlock()
	if err != nil || f.Offset >= out.UpTo || f.MaxBytes <= 0 {
		return out, err
	}
	err = p.gather(f, &out, streams)
	out.Purge = p.log.Purge()
	if err := p.confirm(leading, err); err != nil {
		return Fetched{}, err
	}
	return out, nil
}

func (p *Partition) plan(f Fetch, w Watcher) (out Fetched, err error) {
	if f.Follower != nil {
		p.onAppend.add(w)
	} else {
		p.onCommit.add(w)
	}
	if err := p.checkLeader(f.LeaderEpoch); err != nil {
		return out, err
	}
	out = Fetched{Start: p.log.Start(), Stable: p.log.Stable(p.hw), HighWatermark: p.hw}
	if f.LastEpoch != log.NoEpoch {
		if f.Follower == nil && (f.LastEpoch > p.state.LeaderEpoch || f.Offset < out.Start) {
			return out, kafka.OffsetOutOfRange
		}
		if epoch, end := p.log.EndOf(f.LastEpoch); epoch < f.LastEpoch || end < f.Offset {
			out.Diverging = &EpochEnd{epoch, end}
			return out, nil
		}
	}
	switch end := p.log.End(); {
	case f.Offset > end, f.Offset < p.log.Base(), f.Offset < out.Start && f.Follower == nil:
		return out, kafka.OffsetOutOfRange
	case f.Follower != nil:
		if p.isr.onFetch(*f.Follower, f.Offset, end, p.hw, p.set.image.Load(), time.Now()) {
			signal(p.set.hasNews)
		}
		if p.isr.onStart(f.Follower.Node, f.Start) {
			p.onCommit.wake()
		}
		p.advance()
		out.UpTo, out.HighWatermark = end, p.hw
	case f.Committed:
		out.UpTo = out.Stable
	default:
		out.UpTo = p.hw
	}
	return out, nil
}

// Origin returns what a follower needs whose log ends before the leader's begins.
func (p *Partition) Origin(leaderEpoch int32) ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(leaderEpoch); err != nil {
		return nil, err
	}
	return p.log.Origin()
}

// confirm follows a read of the log made without the lock. What was read is
// void if the leader epoch has ended meanwhile, as the log may have been cut.
func (p *Partition) confirm(leading *isr, err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err != nil:
		return p.storageError(err)
	case p.isr != leading:
		return kafka.NotLeaderForPartition
	}
	return nil
}

// News changes whenever a Read's watcher would be woken: that of a follower, or that of a consumer.
func (p *Partition) News(follower bool) uint64 {
	if follower {
		return p.onAppend.wakes.Load()
	}
	return p.onCommit.wakes.Load()
}

// Forget ends the watch that Read began.
func (p *Partition) Forget(w Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.onAppend.remove(w)
	p.onCommit.remove(w)
}
