package log

import (
	"errors"
	"fmt"

	"github.com/onceward/onceward/internal/record"
)

// misread is the cause of damage that lies at a known place in its segment.
type misread struct {
	error
	position, version int64
}

// Mend writes another replica's copy of the batches from damage.Offset on over
// this one's, as far as their segment goes. An offset and an epoch stand for the
// same bytes on every replica, unless one has been compacted.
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
	size, room := 0, l.segments[i].Size-place.position
	for next := damage.Offset; ; {
		b, _, err := record.Split(batches[size:])
		if err != nil || b.Verify() != nil || b.BaseOffset() != next || b.LeaderEpoch() != l.history.Epochs.At(next) ||
			int64(b.Count()) != b.Span() || b.EndOffset() > l.endOf(i) || int64(size+len(b)) > room {
			break
		}
		next, size = b.EndOffset(), size+len(b)
	}
	if size == 0 {
		return fmt.Errorf("%w, and the copy does not fit", damage)
	}
	file, err := l.fs.Open(l.name(l.segments[i].Base, segmentSuffix))
	if err != nil {
		return err
	}
	_, err = file.WriteAt(batches[:size], place.position)
	return errors.Join(err, file.Sync(), file.Close())
}
