package replica

import (
	"errors"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/internal/record"
)

// maxEndings bounds what a leader remembers of the markers that it has written.
const maxEndings = 1 << 16

// Ending is a coordinator's decision on a transaction.
type Ending struct {
	record.Marker
	ProducerID int64
	Epoch      int16
	// Decision rises from one ending of a producer to the next. A delayed copy
	// of an earlier one would otherwise end the transaction that followed.
	Decision int64
}

// Standing is for a transactional batch, before its coordinator is asked whether it may be written.
func (p *Partition) Standing(producerID int64) (log.Standing, Terms, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	standing := p.log.Standing(producerID)
	return standing, Terms{LeaderEpoch: p.state.LeaderEpoch, All: true, Marker: standing.Marker}, p.checkLeader(AnyEpoch)
}

// Mark writes the marker for e, unless that has been done. The receipt waits for it either way.
func (p *Partition) Mark(e Ending, leaderEpoch int32) (*Receipt, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(leaderEpoch); err != nil {
		return nil, err
	}
	standing := p.log.Standing(e.ProducerID)
	if e.CoordinatorEpoch < standing.CoordinatorEpoch {
		return nil, kafka.TransactionCoordinatorFenced
	}
	// A newer coordinator's repeat is written, so that the log fences the older.
	if last, ok := p.endings[e.ProducerID]; ok && last >= e.Decision && e.CoordinatorEpoch == standing.CoordinatorEpoch {
		return p.receipt(0, standing.Marker, true), nil
	}
	marker := e.Batch(e.ProducerID, e.Epoch, time.Now().UnixMilli())
	if p.topic.LogAppendTime {
		marker.SetAppendTime(marker.MaxTimestamp())
	}
	r, err := p.append(marker, Terms{All: true, Marker: standing.Marker})
	if errors.Is(err, kafka.InvalidProducerEpoch) { // a later marker has overtaken it
		return p.receipt(0, standing.Marker, true), nil
	}
	if err == nil {
		if p.endings == nil || len(p.endings) == maxEndings {
			p.endings = map[int64]int64{}
		}
		p.endings[e.ProducerID] = e.Decision
	}
	return r, err
}
