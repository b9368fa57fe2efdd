package replica

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
)

// transfer is a follower's work on the leader's answer for one partition.
type transfer struct {
	followed
	answer *kmsg.FetchResponseTopicPartition
	// arrival is that of the last batch that came in pieces.
	arrival *log.Arrival
}

// store acts on the answer, with the next portion of its batches if it has any. None may follow an error.
func (p *transfer) store(next peer.Portion) error {
	got := p.answer
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.current() || wire.Error(got.ErrorCode) != nil {
		return nil // a later image settles which of the two is behind
	}
	if diverging := got.DivergingEpoch; diverging.EndOffset >= 0 {
		// If we never had the leader's epoch, this cuts to an older one and the next fetch asks again.
		_, own := p.log.EndOf(diverging.Epoch)
		p.truncate(min(own, diverging.EndOffset))
		return nil
	}
	if err := p.deleteBefore(min(got.LogStartOffset, p.hw)); err != nil && p.failure.active { // first, as it may make room
		return err
	}
	if len(next.Bytes) > 0 {
		if err := p.write(next); errors.Is(err, log.ErrMoved) { // which is no fault of the disk
			return err
		} else if err != nil {
			return p.writeError(err)
		}
	}
	p.hw = max(p.hw, min(got.HighWatermark, p.log.End()))
	p.set.events.Add(1)
	p.log.Stable(p.hw) // which lets the log forget the transactions below
	return p.deleteBefore(min(got.LogStartOffset, p.hw))
}

func (p followed) truncate(offset int64) {
	acknowledged := offset < min(max(p.floor, p.hw), p.log.End())
	if acknowledged {
		p.set.Logger.Error("the leader lacks acknowledged records, which are set aside in *.cut files", "log", p.dir, "from", offset)
	}
	if err := p.log.Truncate(offset, acknowledged); err != nil {
		p.fail(offset, err)
	}
	p.hw = min(p.hw, p.log.End())
}

func verify(batches []byte) (err error) {
	for len(batches) > 0 && err == nil {
		var b record.Batch
		if b, batches, err = record.Split(batches); err == nil {
			err = b.Verify()
		}
	}
	return err
}

func (p *transfer) write(next peer.Portion) (err error) {
	switch {
	case next.Whole:
		if err := verify(next.Bytes); err != nil {
			return err
		}
		return p.log.Append(next.Bytes)
	case next.At == 0:
		if p.arrival, err = p.log.Expect(next.Bytes); err != nil {
			return err
		}
	case p.arrival == nil:
		return log.ErrMoved
	}
	return p.arrival.Write(next.Bytes, next.At)
}

// abandon follows the last store.
func (p *transfer) abandon() {
	if p.arrival != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.arrival.Abandon()
	}
}
