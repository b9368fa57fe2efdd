package log

import (
	"cmp"
	"slices"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/internal/record"
)

// Producer is what a log remembers of one. Fields that do not apply are -1.
type Producer struct {
	ID               int64
	Epoch            int16
	LastSequence     int32
	LastTime         int64
	CoordinatorEpoch int32
	// OpenFrom is the first offset of its open transaction.
	OpenFrom int64
}

// Producers lists those that the log remembers, by id.
func (l *Log) Producers() []Producer {
	l.mu.Lock()
	list := make([]Producer, 0, len(l.history.Producers))
	for id, p := range l.history.Producers {
		d := Producer{ID: id, Epoch: p.Epoch, LastSequence: -1, LastTime: p.Time, CoordinatorEpoch: -1, OpenFrom: -1}
		if n := len(p.Batches); n > 0 {
			d.LastSequence = record.AddSequence(p.Batches[n-1].Sequence, p.Batches[n-1].Span-1)
		}
		if p.Marker > 0 {
			d.CoordinatorEpoch = p.CoordinatorEpoch
		}
		if first, open := l.history.Open[id]; open {
			d.OpenFrom = first
		}
		list = append(list, d)
	}
	l.mu.Unlock()
	slices.SortFunc(list, func(a, b Producer) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

// Size is how many bytes of batches the log holds.
func (l *Log) Size() (size int64, err error) {
	defer l.inspect()()
	return l.size()
}

func (l *Log) size() (size int64, err error) {
	for i := range l.segments {
		o, err := l.outlineOf(i)
		if err != nil {
			return 0, err
		}
		size += o.batchBytes()
	}
	return size, nil
}

func (o outline) batchBytes() int64 { return max(0, o.Size-disk.Overhead) }
