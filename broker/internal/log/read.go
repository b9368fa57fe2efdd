package log

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/spare"
)

// DamageError means that the disk no longer holds the batch at Offset.
type DamageError struct {
	Dir    string
	Offset int64
	Cause  error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("log %s is damaged at offset %d: %v", e.Dir, e.Offset, e.Cause)
}

// Read returns whole, verified batches, from the one that holds offset from to
// the last that ends by upTo. It returns at most maxBytes, but always a first
// batch if there is one. The caller may pass them to spare.Put. Its error may be a *DamageError.
func (l *Log) Read(from, upTo int64, maxBytes int) ([]byte, error) {
	l.layout.RLock()
	defer l.layout.RUnlock()
	return l.read(from, upTo, maxBytes)
}

// ReadCommitted is Read, with the aborted transactions among the batches.
func (l *Log) ReadCommitted(from, upTo int64, maxBytes int) (batches []byte, aborted []Transaction, err error) {
	l.layout.RLock() // or a compaction could drop a transaction from the index in between
	defer l.layout.RUnlock()
	batches, err = l.read(from, upTo, maxBytes)
	if len(batches) > 0 {
		aborted, err = l.aborted(from, endOfLast(batches))
	}
	return batches, aborted, err
}

func (l *Log) read(from, upTo int64, maxBytes int) ([]byte, error) {
	l.mu.Lock()
	if upTo = min(upTo, l.end); from < l.origin.Base || from >= upTo || l.active == nil {
		l.mu.Unlock()
		return nil, nil
	}
	i := l.segmentAt(from)
	if _, err := l.indexOf(i); err != nil {
		l.mu.Unlock()
		return nil, err
	}
	start, end := l.segments[i].span(from, upTo)
	epochs := l.history.Epochs
	l.mu.Unlock()

	file, release, err := l.fileOf(i)
	if err != nil {
		return nil, err
	}
	defer release()
	return l.readSpan(file, epochs, start, end, from, upTo, maxBytes)
}

// fileOf lends that of segment i. The layout must be held until release.
func (l *Log) fileOf(i int) (file disk.File, release func(), err error) {
	if i == len(l.segments)-1 {
		return l.active, func() {}, nil
	}
	if file, err = l.openSegment(l.segments[i].Base); err != nil {
		return nil, nil, err
	}
	return file, func() { _ = file.Close() }, nil
}

// openSegment takes a missing file for damage.
func (l *Log) openSegment(base int64) (disk.File, error) {
	file, err := l.fs.Open(l.name(base, segmentSuffix))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &DamageError{l.dir, base, err}
	}
	return file, err
}

func (l *Log) readSpan(file disk.File, epochs Epochs, at mark, end, from, upTo int64, maxBytes int) ([]byte, error) {
	want := max(maxBytes, record.HeaderSize)
	if at.Offset < from {
		want += MarkSpacing
	}
	damaged := func(cause error) error { return &DamageError{l.dir, at.Offset, misread{cause, at.Position, l.version}} }
	for {
		buf := spare.Get(int(min(int64(want), end-at.Position)))
		n, err := file.ReadAt(buf, at.Position)
		if errors.Is(err, io.EOF) {
			buf, end = buf[:n], at.Position+int64(n)
		} else if err != nil {
			return nil, damaged(err)
		}
		taken := 0
		for {
			b, _, err := record.Split(buf[taken:])
			if err == nil && (b.BaseOffset() != at.Offset || b.LeaderEpoch() != epochs.At(at.Offset)) {
				err = fmt.Errorf("found offset %d of epoch %d", b.BaseOffset(), b.LeaderEpoch())
			}
			if err == nil {
				record.FoldEpochs(b)
				err = b.Verify()
			}
			if taken > 0 && (err != nil || taken+len(b) > maxBytes) || err == nil && b.EndOffset() > upTo {
				return buf[:taken], nil // any damage is for the next read to meet
			}
			if errors.Is(err, record.ErrShort) && at.Position+int64(len(buf)) < end {
				size, _ := record.Size(buf)
				want = max(size, maxBytes, record.HeaderSize)
				break
			}
			if err != nil {
				return nil, damaged(err)
			}
			at.Offset, at.Position = b.EndOffset(), at.Position+int64(len(b))
			if at.Offset <= from {
				buf = buf[len(b):]
			} else {
				taken += len(b)
			}
		}
	}
}

// endOfLast returns the offset after batches, which read has checked.
func endOfLast(batches []byte) (end int64) {
	for len(batches) > 0 {
		var b record.Batch
		b, batches, _ = record.Split(batches)
		end = b.EndOffset()
	}
	return end
}
