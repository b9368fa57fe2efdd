package log

import (
	"errors"
	"fmt"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/spare"
)

// aheadBytes is how much is read at a time to verify the rest of a batch.
const aheadBytes = 64 << 10

// ErrMoved means that the log has changed under a Stretch or an Arrival.
var ErrMoved = errors.New("the batches are no longer where they were")

// check verifies a stretch up to position, which is within batch or at its start.
type check struct {
	batch    mark
	position int64
	// end is the offset after the batch, once its header has been seen.
	end    int64
	pieces record.Pieces
}

// Left is how many bytes are still to be read.
func (s *Stretch) Left() int { return int(s.limit - s.position) }

// Next fills a part of buf, which must have room for a batch's header, with the next piece.
// It never gives the last byte of a damaged batch, and with wary not even the first:
// that is for readers who use a batch before they have all of it. Its error may be a *DamageError.
func (s *Stretch) Next(buf []byte, wary bool) (n int, err error) {
	l := s.log
	l.layout.RLock()
	defer l.layout.RUnlock()
	l.mu.Lock()
	i := l.segmentAt(s.segment.Base)
	moved := i < 0 || l.segments[i] != s.segment || l.active == nil
	l.mu.Unlock()
	if moved {
		return 0, ErrMoved
	}
	file, release, err := l.fileOf(i)
	if err != nil {
		return 0, err
	}
	defer release()

	buf = buf[:min(len(buf), s.Left())]
	if _, err = file.ReadAt(buf, s.position); err == nil {
		err = s.verify(buf[min(int(s.check.position-s.position), len(buf)):])
	}
	if err == nil && wary {
		err = s.verifyAhead(file)
	}
	if err != nil {
		return 0, s.blame(file, err)
	}
	n = min(len(buf), int(s.check.position-s.position))
	s.position += int64(n)
	return n, nil
}

// verify takes the bytes at the check's position. It stops before a header that they cut short,
// and gives the others the CRC that they arrived with.
func (s *Stretch) verify(piece []byte) error {
	for c := &s.check; len(piece) > 0; {
		if c.position == c.batch.Position {
			if len(piece) < record.HeaderSize && s.limit-c.position >= record.HeaderSize {
				return nil
			}
			if err := s.begin(piece); err != nil {
				return err
			}
			piece, c.position = piece[record.HeaderSize:], c.position+record.HeaderSize
		}
		n := min(len(piece), c.pieces.Left())
		if err := c.pieces.Add(piece[:n]); err != nil {
			return err
		}
		if piece, c.position = piece[n:], c.position+int64(n); c.pieces.Left() == 0 {
			c.batch = mark{Offset: c.end, Position: c.position}
		}
	}
	return nil
}

func (s *Stretch) begin(header record.Batch) error {
	c := &s.check
	size, err := record.Size(header)
	switch {
	case err != nil:
		return err
	case int64(size) > s.limit-c.position:
		return record.ErrShort
	case header.BaseOffset() != c.batch.Offset || header.LeaderEpoch() != s.epochs.At(c.batch.Offset):
		return fmt.Errorf("found offset %d of epoch %d", header.BaseOffset(), header.LeaderEpoch())
	}
	c.end = header.EndOffset()
	record.FoldEpochs(header[:record.HeaderSize])
	c.pieces.Begin(header[:record.HeaderSize], size)
	return nil
}

// verifyAhead finishes the check of a batch that has been begun.
func (s *Stretch) verifyAhead(file disk.File) (err error) {
	c := &s.check
	if c.pieces.Left() == 0 {
		return nil
	}
	buf := spare.Get(aheadBytes)
	defer spare.Put(buf)
	for err == nil && c.pieces.Left() > 0 {
		piece := buf[:min(len(buf), c.pieces.Left())]
		if _, err = file.ReadAt(piece, c.position); err == nil {
			err = s.verify(piece)
		}
	}
	return err
}

// blame names the first batch that cannot be read. A piece that could not may have begun with sound ones.
func (s *Stretch) blame(file disk.File, cause error) error {
	for at := s.check.batch; at.Position < s.limit; {
		b, err := s.log.readSpan(file, s.epochs, at, s.limit, at.Offset, s.End, 0)
		if err != nil {
			return err
		} else if len(b) == 0 {
			break
		}
		at = mark{Offset: record.Batch(b).EndOffset(), Position: at.Position + int64(len(b))}
		spare.Put(b)
	}
	return &DamageError{s.log.dir, s.check.batch.Offset, misread{cause, s.check.batch.Position, s.log.version}}
}
