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
}

// Fetched is the answer to a Fetch.
type Fetched struct {
	Batches       []byte
	HighWatermark int64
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
	out, upTo, err := p.plan(f, w)
	leading := p.isr
	p.mu.Unlock()
	if err != nil || f.Offset >= upTo || f.MaxBytes <= 0 {
		return out, err
	}
	out.Batches, err = p.log.Read(f.Offset, upTo, f.MaxBytes)
	if err := p.confirm(leading, err); err != nil {
		return Fetched{}, err
	}
	return out, nil
}

func (p *Partition) plan(f Fetch, w Watcher) (out Fetched, upTo int64, err error) {
	if f.Follower != nil {
		p.onAppend.add(w)
	} else {
		p.onCommit.add(w)
	}
	if err := p.checkLeader(f.LeaderEpoch); err != nil {
		return out, 0, err
	}
	if f.LastEpoch != log.NoEpoch {
		if epoch, end := p.log.EndOf(f.LastEpoch); epoch < f.LastEpoch || end < f.Offset {
			return Fetched{HighWatermark: p.hw, Diverging: &EpochEnd{epoch, end}}, 0, nil
		}
	}
	end := p.log.End()
	switch {
	case f.Offset < 0 || f.Offset > end:
		return Fetched{HighWatermark: p.hw}, 0, kafka.OffsetOutOfRange
	case f.Follower == nil:
		return Fetched{HighWatermark: p.hw}, p.hw, nil
	}
	if p.isr.onFetch(*f.Follower, f.Offset, end, p.hw, p.set.image.Load(), time.Now()) {
		signal(p.set.hasNews)
	}
	p.advance()
	return Fetched{HighWatermark: p.hw}, end, nil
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

// Forget ends the watch that Read began.
func (p *Partition) Forget(w Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.onAppend.remove(w)
	p.onCommit.remove(w)
}

// Leading returns the present leader epoch and the log's end, or an error if
// this node does not lead.
func (p *Partition) Leading(leaderEpoch int32) (EpochEnd, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return EpochEnd{p.state.LeaderEpoch, p.log.End()}, p.checkLeader(leaderEpoch)
}

// EndOf answers OffsetForLeaderEpoch. Both fields are -1 for an epoch that is yet to come.
func (p *Partition) EndOf(leaderEpoch, epoch int32) (EpochEnd, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(leaderEpoch); err != nil || epoch < 0 || epoch > p.state.LeaderEpoch {
		return EpochEnd{log.NoEpoch, -1}, err
	}
	if epoch == p.state.LeaderEpoch {
		return EpochEnd{epoch, p.log.End()}, nil
	}
	found, end := p.log.EndOf(epoch)
	return EpochEnd{found, end}, nil
}

// The timestamps by which ListOffsets asks for something other than a time.
const (
	latestOffset    = -1
	earliestOffset  = -2
	latestTimestamp = -3
)

// Locate answers ListOffsets.
func (p *Partition) Locate(leaderEpoch int32, timestamp int64) (log.Position, error) {
	p.mu.Lock()
	err, leading, hw, epoch := p.checkLeader(leaderEpoch), p.isr, p.hw, p.state.LeaderEpoch
	p.mu.Unlock()
	found := log.NoPosition()
	if err != nil {
		return found, err
	}
	// Until then an earlier leader may have shown a higher watermark than ours.
	settled := hw >= leading.epochStart
	switch timestamp {
	case earliestOffset:
		found.Offset, found.Epoch = 0, p.log.EpochAt(0)
	case latestOffset:
		if settled {
			found.Offset, found.Epoch = hw, epoch
		}
	case latestTimestamp:
		found, err = p.log.FirstAt(p.log.MaxTime(), hw)
	default:
		found, err = p.log.FirstAt(timestamp, hw)
	}
	if err = p.confirm(leading, err); err == nil && found.Offset < 0 && !settled {
		err = kafka.OffsetNotAvailable
	}
	return found, err
}
