package log

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/internal/record"
)

const rememberedBatches = 5

// history follows from the batches, so that every replica of a log has the
// same, but for when each forgets a silent producer.
type history struct {
	Epochs    Epochs
	Producers map[int64]*producer
	// Open has the first offset of each producer's open transaction.
	Open map[int64]int64
	// Closing lists the transactions whose markers may not be replicated yet.
	Closing []Transaction
	// Forgotten is the latest timestamp in a batch of any producer that was forgotten.
	Forgotten *int64 `json:",omitempty"`
}

// decodeHistory takes nothing for the history of an empty log.
func decodeHistory(encoded json.RawMessage) (h history, err error) {
	if encoded != nil {
		err = json.Unmarshal(encoded, &h)
	}
	for id, p := range h.Producers {
		if p == nil || len(p.Batches) > rememberedBatches {
			err = fmt.Errorf("the state of producer %d: %w", id, disk.ErrDamaged)
		}
	}
	return h, err
}

type producer struct {
	Epoch   int16
	Batches []written // oldest first
	// Last is the offset of its latest batch, and Marker that after its latest marker.
	Last int64
	// Time is that batch's timestamp, and Seen is when this replica got it, in Unix seconds.
	Time, Seen       int64
	Marker           int64 `json:",omitempty"`
	CoordinatorEpoch int32 `json:",omitempty"`
}

type written struct {
	Sequence int32 `json:"s"`
	Offset   int64 `json:"o"`
	Span     int64 `json:"n"`
	Time     int64 `json:"t"`
}

// add returns the transaction that b aborts, if any.
func (h *history) add(b record.Batch, now time.Time) (aborted *Transaction) {
	if b.LeaderEpoch() != h.Epochs.Last() {
		h.Epochs = append(h.Epochs, EpochStart{b.LeaderEpoch(), b.BaseOffset()})
	}
	stamp := b.Stamp()
	if stamp.ProducerID < 0 {
		return nil
	}
	p := h.Producers[stamp.ProducerID]
	if p == nil {
		h.makeRoom()
		p = &producer{}
		h.Producers[stamp.ProducerID] = p
	}
	if p.Last, p.Time, p.Seen = b.BaseOffset(), b.MaxTimestamp(), now.Unix(); p.Epoch != stamp.Epoch {
		p.Epoch, p.Batches = stamp.Epoch, nil
	}
	if marker, ok := b.Marker(); ok {
		p.Marker, p.CoordinatorEpoch = b.EndOffset(), marker.CoordinatorEpoch
		return h.close(stamp.ProducerID, b.BaseOffset(), marker.Commit)
	}
	if _, open := h.Open[stamp.ProducerID]; b.Transactional() && !open {
		if h.Open == nil {
			h.Open = map[int64]int64{}
		}
		h.Open[stamp.ProducerID] = b.BaseOffset()
	}
	if stamp.Sequence >= 0 {
		if len(p.Batches) == rememberedBatches {
			p.Batches = slices.Delete(p.Batches, 0, 1)
		}
		p.Batches = append(p.Batches, written{stamp.Sequence, b.BaseOffset(), b.Span(), b.MaxTimestamp()})
	}
	return nil
}

// TimeOf returns the latest timestamp of b as it was first stored.
func (l *Log) TimeOf(b record.Batch) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.history.Producers[b.Stamp().ProducerID]; p != nil {
		for _, w := range p.Batches {
			if w.Sequence == b.Stamp().Sequence {
				return w.Time
			}
		}
	}
	return b.MaxTimestamp()
}

// CheckSequence decides on a batch from a producer. For a repeat it returns the
// offset of the first copy, and for a new batch the log's end. What the broker
// writes in a producer's name has no sequence, and needs only the epoch.
func (l *Log) CheckSequence(b record.Batch) (offset int64, duplicate bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	stamp := b.Stamp()
	p := l.history.Producers[stamp.ProducerID]
	if p == nil && stamp.ProducerID >= 0 && stamp.Sequence >= 0 {
		if err := l.history.checkStranger(b); err != nil {
			return 0, false, err
		}
	}
	var next int32
	switch {
	case p != nil && stamp.Epoch < p.Epoch:
		return 0, false, fmt.Errorf("producer %d is at epoch %d, not %d: %w", stamp.ProducerID, p.Epoch, stamp.Epoch, kafka.InvalidProducerEpoch)
	// A transaction's first batch can be refused for a moment while the second gets through.
	case stamp.ProducerID < 0, stamp.Sequence < 0, p == nil && l.end > 0 && !b.Transactional():
		return l.end, false, nil
	case p != nil && stamp.Epoch == p.Epoch:
		for _, w := range p.Batches {
			if w.Sequence == stamp.Sequence && w.Span == b.Span() {
				return w.Offset, true, nil
			}
			next = record.AddSequence(w.Sequence, w.Span)
		}
	}
	if stamp.Sequence != next {
		return 0, false, fmt.Errorf("producer %d must send sequence %d, not %d: %w", stamp.ProducerID, next, stamp.Sequence, kafka.OutOfOrderSequenceNumber)
	}
	if _, open := l.history.Open[stamp.ProducerID]; open && !b.Transactional() {
		return 0, false, fmt.Errorf("producer %d has an open transaction: %w", stamp.ProducerID, kafka.InvalidTransactionState)
	}
	return l.end, false, nil
}
