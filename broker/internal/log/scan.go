package log

import (
	"bufio"
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/internal/record"
)

// scan adds to s, which is new, and to h the batches in file that end by limit.
// It returns the offset reached, and what lies beyond.
func (s *segment) scan(file disk.File, h *history, limit int64) (end int64, flaw Flaw, err error) {
	end = s.Base
	size, err := file.Size()
	if err != nil || size < disk.Overhead {
		return end, Torn, err
	}
	r := bufio.NewReaderSize(io.NewSectionReader(file, 0, size), int(min(size+record.HeaderSize, 256<<10)))
	buf := make([]byte, disk.Overhead)
	n, _ := io.ReadFull(r, buf) // what cannot be read is damaged
	if _, err := segmentFormat.Unseal(buf[:n]); errors.Is(err, disk.ErrDamaged) {
		return end, Corrupt, nil
	} else if err != nil {
		return end, None, err
	}
	now := time.Now()
	for s.Size = disk.Overhead; s.Size < size; {
		if buf, flaw = nextBatch(r, buf, size-s.Size); flaw != None {
			return end, flaw, nil
		}
		record.FoldEpochs(buf)
		b := record.Batch(buf)
		if b.Verify() != nil || b.BaseOffset() != end || b.Span() > math.MaxInt64-end || b.LeaderEpoch() < h.Epochs.Last() {
			return end, Corrupt, nil
		}
		if b.EndOffset() > limit {
			return end, unwanted, nil
		}
		s.add(b, h.add(b, now))
		end = b.EndOffset()
	}
	return end, None, nil
}

// nextBatch reads a batch into buf from r, which has left bytes to give.
func nextBatch(r *bufio.Reader, buf []byte, left int64) ([]byte, Flaw) {
	if left < record.HeaderSize {
		return buf, Torn
	}
	head, unreadable := r.Peek(record.HeaderSize)
	size, malformed := record.Size(head)
	switch {
	case unreadable != nil, malformed != nil, int64(size) > left && size > MaxBatch:
		return buf, Corrupt
	case int64(size) > left:
		rest, err := io.ReadAll(r)
		if record.FoldEpochs(rest); err != nil || record.EndsEarly(rest) { // no checksum covers the length
			return buf, Corrupt
		}
		return buf, Torn
	}
	buf = slices.Grow(buf[:0], size)[:size]
	if _, err := io.ReadFull(r, buf); err != nil {
		return buf, Corrupt
	}
	return buf, None
}
