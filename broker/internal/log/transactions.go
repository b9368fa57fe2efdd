package log

import (
	"slices"
	"sort"
)

// Transaction is one producer's transaction in one log.
type Transaction struct {
	ProducerID int64 `json:"p"`
	First      int64 `json:"f"`
	Marker     int64 `json:"m"`
	// Stable is an offset below which no transaction that ends later begins.
	Stable int64 `json:"s"`
}

func (h *history) close(producerID, marker int64, commit bool) (aborted *Transaction) {
	first, open := h.Open[producerID]
	if !open {
		return nil
	}
	delete(h.Open, producerID)
	t := Transaction{producerID, first, marker, h.firstOpen(marker + 1)}
	if h.Closing = append(h.Closing, t); commit {
		return nil
	}
	return &t
}

func (h *history) firstOpen(limit int64) int64 {
	for _, first := range h.Open {
		limit = min(limit, first)
	}
	return limit
}

// Stable returns the last stable offset: below it, every transaction has a
// marker that is below the high watermark, or has been deleted.
func (l *Log) Stable(hw int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := &l.history
	h.Closing = slices.DeleteFunc(h.Closing, func(t Transaction) bool { return t.Marker < hw })
	stable := h.firstOpen(hw)
	for _, t := range h.Closing {
		stable = min(stable, t.First)
	}
	return max(stable, min(l.origin.Start, hw))
}

// aborted lists the aborted transactions that overlap the offsets from from up to upTo. The layout must be held.
func (l *Log) aborted(from, upTo int64) (found []Transaction, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := max(l.segmentAt(from), 0); i < len(l.segments); i++ {
		o, err := l.outlineOf(i)
		x := &index{}
		if err == nil && o.HasAborts {
			x, err = l.indexOf(i)
		}
		if err != nil {
			return nil, err
		}
		for _, t := range x.Aborted[sort.Search(len(x.Aborted), func(i int) bool { return x.Aborted[i].Marker >= from }):] {
			if t.First < upTo {
				found = append(found, t)
			}
			if t.Stable >= upTo {
				return found, nil
			}
		}
		if o.Stable >= upTo {
			break
		}
	}
	return found, nil
}

// Standing is what a log knows of a producer's transactions.
type Standing struct {
	// Open means that it has an open transaction under Epoch.
	Open  bool
	Epoch int16
	// Marker is the offset after its latest marker, or 0, and CoordinatorEpoch is of that.
	Marker           int64
	CoordinatorEpoch int32
}

// Standing is the zero value for a producer that the log does not know.
func (l *Log) Standing(producerID int64) Standing {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.history.Producers[producerID]
	if p == nil {
		return Standing{}
	}
	_, open := l.history.Open[producerID]
	return Standing{open, p.Epoch, p.Marker, p.CoordinatorEpoch}
}
