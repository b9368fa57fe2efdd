package log

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/record"
)

const (
	// A log forgets a producer that has been silent for producerLife. While it knows
	// more than manyProducers, retryWindow is enough. A later retry is refused, but for one
	// at sequence 0, which cannot be told from a new producer's first batch.
	producerLife  = 7 * 24 * time.Hour
	retryWindow   = 10 * time.Minute
	manyProducers = 1 << 14
	// maxProducers is how many make a leader refuse new ones.
	maxProducers = 1 << 16
)

// ForgetProducers lets go of those that have long been silent, by this node's clock.
func (l *Log) ForgetProducers(now time.Time) error {
	l.mu.Lock()
	h := &l.history
	h.forget(now.Add(-producerLife).Unix(), 0)
	crowded := len(h.Producers) > manyProducers && h.forget(now.Add(-retryWindow).Unix(), manyProducers*3/4) > 0
	l.mu.Unlock()
	if !crowded || l.Flaw() != None {
		return nil
	}
	return l.Roll() // or the next start would find them all again, and take them for active
}

// forget drops producers last seen before the given Unix time, the longest silent
// first, until only keep are left. Those with an open transaction stay.
func (h *history) forget(before int64, keep int) (dropped int) {
	var silent []int64
	for id, p := range h.Producers {
		if _, open := h.Open[id]; p.Seen < before && !open {
			silent = append(silent, id)
		}
	}
	slices.SortFunc(silent, func(a, b int64) int { return cmp.Compare(h.Producers[a].Last, h.Producers[b].Last) })
	silent = silent[:max(0, min(len(silent), len(h.Producers)-keep))]
	for _, id := range silent {
		for _, w := range h.Producers[id].Batches {
			if h.Forgotten == nil || w.Time > *h.Forgotten {
				h.Forgotten = &w.Time
			}
		}
		delete(h.Producers, id)
	}
	return len(silent)
}

// makeRoom matters only while a log is copied or read from disk, when producers
// of many months are seen at once. The latest that a leader can have known stay.
func (h *history) makeRoom() {
	if h.Producers == nil {
		h.Producers = map[int64]*producer{}
	}
	if len(h.Producers) >= 2*maxProducers+len(h.Open) {
		h.forget(math.MaxInt64, maxProducers+len(h.Open))
	}
}

// checkStranger decides on a sequenced batch from a producer that the log does not know.
func (h *history) checkStranger(b record.Batch) error {
	stamp := b.Stamp()
	// A retry has the timestamps of its first copy, unless the broker sets them.
	if stamp.Sequence > 0 && h.Forgotten != nil && (b.MaxTimestamp() <= *h.Forgotten || b.HasAppendTime()) {
		return fmt.Errorf("producer %d may have been forgotten, and this batch stored before: %w", stamp.ProducerID, kafka.UnknownProducerId)
	}
	if len(h.Producers) >= maxProducers { // the code is one on which every client waits and tries again
		return fmt.Errorf("the partition has its limit of %d recent producers: %w", maxProducers, kafka.NotEnoughReplicas)
	}
	return nil
}
