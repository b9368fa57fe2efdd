package replica

import (
	"context"
	"slices"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/record"
)

// Receipt is for a batch that is in the leader's log.
type Receipt struct {
	Offset int64
	// Duplicate means that the batch was there already, at Offset.
	Duplicate bool
	// Start is the log's.
	Start int64
	// AppendTime is the time that the broker gave the records, or -1.
	AppendTime int64

	end  int64
	done chan struct{} // nil if there is nothing to wait for
	err  error
}

// Wait returns nil once every in-sync replica holds the batch. After an error
// the batch may still commit; resend it with the same sequence to learn.
func (r *Receipt) Wait(ctx context.Context) error {
	if r.done == nil {
		return nil
	}
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
	}
	select {
	case <-r.done:
		return r.err
	default:
		return kafka.RequestTimedOut
	}
}

// Terms are the conditions of an Append.
type Terms struct {
	LeaderEpoch int32
	// All makes the receipt wait for the ISR.
	All bool
	// Marker is from Standing. A transactional batch is refused if a marker has
	// come since, because nothing would ever end its transaction.
	Marker int64
}

// Append writes a checked batch as leader, and fills in its offset and epoch.
// After an error the batch is not in the log.
func (p *Partition) Append(b record.Batch, t Terms) (*Receipt, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(t.LeaderEpoch); err != nil {
		return nil, kafka.NotLeaderForPartition
	}
	return p.append(b, t)
}

func (p *Partition) append(b record.Batch, t Terms) (*Receipt, error) {
	if p.yielding > 0 {
		return nil, kafka.NotLeaderForPartition
	}
	if t.All && p.isr.tooSmall() {
		return nil, kafka.NotEnoughReplicas
	}
	offset, duplicate, err := p.log.CheckSequence(b)
	if err != nil {
		return nil, err
	}
	if !duplicate {
		if b.Transactional() && p.log.Standing(b.Stamp().ProducerID).Marker != t.Marker {
			return nil, kafka.NotEnoughReplicas // on which the client tries again, and the coordinator decides
		}
		b.Place(offset, p.state.LeaderEpoch)
		if err := p.log.Append(b); err != nil {
			return nil, p.writeError(err)
		}
		p.onAppend.wake()
		p.set.events.Add(1)
		p.set.syncSoon(p)
		p.advance()
	}
	r := p.receipt(offset, offset+b.Span(), t.All)
	if r.Duplicate = duplicate; b.HasAppendTime() {
		r.AppendTime = p.log.TimeOf(b)
	}
	return r, nil
}

func (p *Partition) receipt(offset, end int64, all bool) *Receipt {
	r := &Receipt{Offset: offset, Start: p.log.Start(), AppendTime: record.NoTimestamp, end: end}
	if all && end > p.hw {
		r.done = make(chan struct{})
		p.receipts = append(p.receipts, r)
	}
	return r
}

func (p *Partition) settleReceipts() {
	p.receipts = slices.DeleteFunc(p.receipts, func(r *Receipt) bool {
		if r.end <= p.hw {
			close(r.done)
		}
		return r.end <= p.hw
	})
}

func (p *Partition) failReceipts(err error) {
	for _, r := range p.receipts {
		r.err = err
		close(r.done)
	}
	p.receipts = nil
}
