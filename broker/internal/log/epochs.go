package log

import (
	"slices"
	"sort"
)

const (
	// NoEpoch is the last leader epoch of an empty log.
	NoEpoch = -1
	// KeptEpochs is how many of the epochs that began before its first segment a log remembers.
	// So deletion never changes the newest that many, by which replicas are compared in an election.
	KeptEpochs = 64
)

// Epochs lists where each leader's records begin, oldest first.
type Epochs []EpochStart

// EpochStart is the first offset written in a leader epoch.
type EpochStart struct {
	Epoch  int32
	Offset int64
}

// Last returns the newest epoch, or NoEpoch.
func (e Epochs) Last() int32 {
	if len(e) == 0 {
		return NoEpoch
	}
	return e[len(e)-1].Epoch
}

// At returns the epoch that wrote offset, or NoEpoch if the table starts later.
func (e Epochs) At(offset int64) int32 {
	return e[:sort.Search(len(e), func(i int) bool { return e[i].Offset > offset })].Last()
}

// trimmed leaves out the epochs that a log which begins at base forgets. Readers may still hold e.
func (e Epochs) trimmed(base int64) Epochs {
	if forgotten := sort.Search(len(e), func(i int) bool { return e[i].Offset >= base }) - KeptEpochs; forgotten > 0 {
		return slices.Clone(e[forgotten:])
	}
	return e
}

// EndOf returns the newest epoch of the log that is not after the given one,
// and the offset at which it ends. Without one, it returns that epoch and the offset at
// which the table starts, as Kafka does. That is 0, or else before the first segment.
func (l *Log) EndOf(epoch int32) (found int32, end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.history.Epochs
	if len(e) == 0 {
		return epoch, 0
	}
	switch next := sort.Search(len(e), func(i int) bool { return e[i].Epoch > epoch }); next {
	case 0:
		return epoch, e[0].Offset
	case len(e):
		return e[next-1].Epoch, l.end
	default:
		return e[next-1].Epoch, e[next].Offset
	}
}

// EpochAt returns the epoch that wrote offset. From End on, that is the last one.
func (l *Log) EpochAt(offset int64) int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.history.Epochs.At(offset)
}

// RecentEpochs returns the newest n entries of the epoch table.
func (l *Log) RecentEpochs(n int) Epochs {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.history.Epochs[max(0, len(l.history.Epochs)-n):])
}
