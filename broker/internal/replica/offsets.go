package replica

import (
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/log"
)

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
	LatestOffset    = -1
	EarliestOffset  = -2
	LatestTimestamp = -3
	EarliestLocal   = -4
	LatestTiered    = -5
)

// Locate answers ListOffsets.
func (p *Partition) Locate(leaderEpoch int32, timestamp int64, committed bool) (log.Position, error) {
	p.mu.Lock()
	err, leading, hw, epoch := p.checkLeader(leaderEpoch), p.isr, p.hw, p.state.LeaderEpoch
	stable := p.log.Stable(hw)
	p.mu.Unlock()
	found := log.NoPosition()
	if err != nil {
		return found, err
	}
	// Until then an earlier leader may have shown a higher watermark than ours.
	settled := hw >= leading.epochStart
	if committed {
		hw = stable
	}
	switch timestamp {
	case EarliestOffset, EarliestLocal:
		found.Offset = p.log.Start()
		if found.Epoch = p.log.EpochAt(found.Offset); found.Epoch == log.NoEpoch {
			found.Epoch = epoch
		}
	case LatestOffset:
		if settled {
			found.Offset, found.Epoch = hw, epoch
		}
	case LatestTiered: // there is no other tier
	case LatestTimestamp:
		if found, err = p.log.Latest(p.log.End()); found.Offset >= hw {
			found = log.NoPosition()
		}
	default:
		found, err = p.log.FirstAt(timestamp, hw)
	}
	if err = p.confirm(leading, err); err == nil && found.Offset < 0 && !settled {
		err = kafka.OffsetNotAvailable
	}
	return found, err
}
