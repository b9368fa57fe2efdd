package log

import (
	"fmt"
	"maps"
	"slices"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/record"
)

const (
	rememberedBatches = 5
	// maxProducers is how many producers a partition remembers. One more makes
	// it forget the quarter that has been silent the longest.
	maxProducers = 1 << 14
)

// history is what follows from the batches alone, so that every replica of a
// log has the same.
type history struct {
	Epochs    Epochs
	Producers map[int64]*producer
}

type producer struct {
	Epoch   int16
	Batches []written // oldest first, never empty
}

type written struct {
	Sequence int32 `json:"s"`
	Offset   int64 `json:"o"`
	Span     int64 `json:"n"`
}

func (p *producer) last() written { return p.Batches[len(p.Batches)-1] }

func (h *history) add(b record.Batch) {
	if b.LeaderEpoch() != h.Epochs.Last() {
		h.Epochs = append(h.Epochs, EpochStart{b.LeaderEpoch(), b.BaseOffset()})
	}
	stamp := b.Stamp()
	if stamp.ProducerID < 0 {
		return
	}
	p := h.Producers[stamp.ProducerID]
	if p == nil || p.Epoch != stamp.Epoch {
		h.makeRoom()
		p = &producer{Epoch: stamp.Epoch}
		h.Producers[stamp.ProducerID] = p
	}
	if len(p.Batches) == rememberedBatches {
		p.Batches = slices.Delete(p.Batches, 0, 1)
	}
	p.Batches = append(p.Batches, written{stamp.Sequence, b.BaseOffset(), b.Span()})
}

func (h *history) makeRoom() {
	if h.Producers == nil {
		h.Producers = map[int64]*producer{}
	}
	if len(h.Producers) < maxProducers {
		return
	}
	offsets := make([]int64, 0, len(h.Producers))
	for _, p := range h.Producers {
		offsets = append(offsets, p.last().Offset)
	}
	slices.Sort(offsets)
	maps.DeleteFunc(h.Producers, func(_ int64, p *producer) bool { return p.last().Offset < offsets[len(offsets)/4] })
}

// CheckSequence decides on a batch from a producer. For a repeat it returns the
// offset of the first copy, and for a new batch the log's end.
func (l *Log) CheckSequence(b record.Batch) (offset int64, duplicate bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	stamp := b.Stamp()
	p := l.history.Producers[stamp.ProducerID]
	var next int32
	switch {
	case stamp.ProducerID < 0, p == nil && l.end > 0:
		return l.end, false, nil
	case p == nil, stamp.Epoch > p.Epoch:
	case stamp.Epoch < p.Epoch:
		return 0, false, fmt.Errorf("producer %d is at epoch %d, not %d: %w", stamp.ProducerID, p.Epoch, stamp.Epoch, kafka.InvalidProducerEpoch)
	default:
		for _, w := range p.Batches {
			if w.Sequence == stamp.Sequence && w.Span == b.Span() {
				return w.Offset, true, nil
			}
		}
		next = record.AddSequence(p.last().Sequence, p.last().Span)
	}
	if stamp.Sequence != next {
		return 0, false, fmt.Errorf("producer %d must send sequence %d, not %d: %w", stamp.ProducerID, next, stamp.Sequence, kafka.OutOfOrderSequenceNumber)
	}
	return l.end, false, nil
}
