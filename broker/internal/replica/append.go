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

// Append writes a checked batch as leader, and fills in its offset and epoch.
// Only with all does the receipt wait for the ISR. After an error the batch is
// not in the log.
func (p *Partition) Append(b record.Batch, leaderEpoch int32, all bool) (*Receipt, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(leaderEpoch); err != nil {
		return nil, err
	}
	if all && p.isr.tooSmall() {
		return nil, kafka.NotEnoughReplicas
	}
	offset, duplicate, err := p.log.CheckSequence(b)
	if err != nil {
		return nil, err
	}
	if !duplicate {
		b.Place(offset, p.state.LeaderEpoch)
		if err := p.log.Append(b); err != nil {
			return nil, p.writeError(err)
		}
		p.onAppend.wake()
		p.set.syncSoon(p)
		p.advance()
	}
	r := &Receipt{Offset: offset, Duplicate: duplicate, end: offset + b.Span()}
	if all && r.end > p.hw {
		r.done = make(chan struct{})
		p.receipts = append(p.receipts, r)
	}
	return r, nil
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
