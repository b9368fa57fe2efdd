package log

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/onceward/onceward/internal/record"
)

// misread is the cause of damage that lies at a known place in its segment.
type misread struct {
	error
	position, version int64
}

// Scrub verifies about maxBytes of the batches from offset from up to upTo, and
// restores a summary that is lost. It returns the offset to go on from.
func (l *Log) Scrub(from, upTo int64, maxBytes int) (next int64, size int, err error) {
	l.layout.RLock()
	defer l.layout.RUnlock()
	from = max(from, l.Base())
	if i := l.segmentAt(from); i >= 0 && i+1 < len(l.segments) && l.segments[i].Base == from {
		if _, err := l.summaryOf(i); err != nil {
			return from, 0, err
		}
	}
	batches, err := l.read(from, upTo, maxBytes)
	if len(batches) == 0 {
		return upTo, 0, err
	}
	return endOfLast(batches), len(batches), nil
}

// Mend writes another replica's copy of the batches from damage.Offset on over
// this one's, as far as their segment goes. An offset and an epoch stand for the
// same bytes on every replica, unless one has been compacted or copied from one that
// was. So the copy counts only up to where the index shows that both are of one length.
func (l *Log) Mend(damage *DamageError, batches []byte) error {
	l.layout.Lock()
	defer l.layout.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	i := l.segmentAt(damage.Offset)
	place, known := errors.AsType[misread](damage.Cause)
	if !known || place.version != l.version || l.broken != nil || l.origin.Merged || i < 0 {
		return fmt.Errorf("%w, and cannot be mended in place", damage)
	}
	x, err := l.indexOf(i)
	if err != nil {
		return err
	}
	size, marks := 0, append(slices.Clip(x.Marks), mark{Offset: l.endOf(i), Position: l.segments[i].Size})
	for next, n := damage.Offset, 0; ; {
		b, _, err := record.Split(batches[n:])
		if err != nil || b.Verify() != nil || b.BaseOffset() != next || b.LeaderEpoch() != l.history.Epochs.At(next) || int64(b.Count()) != b.Span() {
			break
		}
		next, n = b.EndOffset(), n+len(b)
		at, marked := slices.BinarySearchFunc(marks, next, func(m mark, offset int64) int { return cmp.Compare(m.Offset, offset) })
		if marked && marks[at].Position == place.position+int64(n) {
			size = n
		}
	}
	if size == 0 {
		return fmt.Errorf("%w, and the copy does not fit", damage)
	}
	file, err := l.fs.Open(l.name(l.segments[i].Base, segmentSuffix))
	if err != nil {
		return err
	}
	return errors.Join(writeBatches(file, batches[:size], place.position), file.Sync(), file.Close())
}
