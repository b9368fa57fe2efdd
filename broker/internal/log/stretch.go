package log

import (
	"errors"
	"sort"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/internal/record"
)

// headerWindow is how much is read at a time in search of batches' headers.
const headerWindow = 8 << 10

// Stretch is whole batches of one segment that are still on disk, to be read once and in pieces.
type Stretch struct {
	// Size is their length in bytes.
	Size int
	// End is the offset after them, and LastEpoch the leader epoch of the last.
	End       int64
	LastEpoch int32

	log     *Log
	segment *segment
	epochs  Epochs
	// position is that of the next piece, and limit that after the last.
	position, limit int64
	check           check
}

// Locate finds the batches that Read would return, but leaves them on disk. It
// returns nil if Read is the better way: they are no longer than above bytes, or
// some may have no records, or something is wrong.
func (l *Log) Locate(from, upTo int64, maxBytes, above int) *Stretch {
	l.layout.RLock()
	defer l.layout.RUnlock()
	return l.locate(from, upTo, maxBytes, above)
}

// LocateCommitted is Locate, with the aborted transactions among the batches.
func (l *Log) LocateCommitted(from, upTo int64, maxBytes, above int) (s *Stretch, aborted []Transaction, err error) {
	l.layout.RLock()
	defer l.layout.RUnlock()
	if s = l.locate(from, upTo, maxBytes, above); s != nil {
		aborted, err = l.aborted(from, s.End)
	}
	return s, aborted, err
}

func (l *Log) locate(from, upTo int64, maxBytes, above int) *Stretch {
	l.mu.Lock()
	i := l.segmentAt(from)
	if upTo = min(upTo, l.end); from < l.origin.Base || from >= upTo || l.active == nil {
		l.mu.Unlock()
		return nil
	}
	_, err := l.indexOf(i)
	seg, epochs := l.segments[i], l.history.Epochs
	if err != nil || seg.HasEmpty {
		l.mu.Unlock()
		return nil
	}
	start, reach := seg.span(from, upTo)
	// The index may change once the lock is released, so the walk gets its landmark now.
	end := mark{Offset: l.endOf(i), Position: seg.Size}
	fits := func(m mark) bool { return m.Offset <= upTo && m.Position-start.Position <= int64(maxBytes) }
	if !fits(end) {
		end = seg.Marks[sort.Search(len(seg.Marks), func(i int) bool { return !fits(seg.Marks[i]) })-1]
	}
	l.mu.Unlock()
	if reach-start.Position <= int64(above) {
		return nil
	}
	file, release, err := l.fileOf(i) // even if no header is read, since a fault is best met before an answer begins
	if err != nil {
		return nil
	}
	defer release()
	if h := (headers{file: file, reach: reach}); start.Offset < from || end.Position < reach {
		start, end, err = h.walk(start, end, from, upTo, maxBytes)
	}
	size := int(end.Position - start.Position)
	if err != nil || size <= above {
		return nil
	}
	return &Stretch{
		Size: size, End: end.Offset, LastEpoch: epochs.At(end.Offset - 1),
		log: l, segment: seg, epochs: epochs, position: start.Position, limit: end.Position,
		check: check{batch: start, position: start.Position},
	}
}

// walk moves start up to the batch that holds from, and end as far as the limits allow.
func (h *headers) walk(start, end mark, from, upTo int64, maxBytes int) (_, _ mark, _ error) {
	first, err := h.after(start)
	for err == nil && first.Offset <= from {
		start = first
		first, err = h.after(start)
	}
	if err != nil || first.Offset > upTo {
		return start, start, err
	}
	if end.Position < first.Position {
		end = first
	}
	for end.Position < h.reach {
		next, err := h.after(end)
		if err != nil || next.Offset > upTo || next.Position-start.Position > int64(maxBytes) {
			break // any damage is for the next read to meet
		}
		end = next
	}
	return start, end, nil
}

// headers steps from batch to batch. No checksum is verified on the way.
type headers struct {
	file   disk.File
	reach  int64
	window []byte
	at     int64 // where the window begins
}

var errAstray = errors.New("the batch is not the one that the index expects")

func (h *headers) after(m mark) (mark, error) {
	if m.Position+record.HeaderSize > h.reach {
		return m, errAstray
	}
	if m.Position+record.HeaderSize > h.at+int64(len(h.window)) {
		size := min(headerWindow, h.reach-m.Position)
		if h.window == nil {
			h.window = make([]byte, size)
		}
		h.at, h.window = m.Position, h.window[:size]
		if _, err := h.file.ReadAt(h.window, h.at); err != nil {
			return m, err
		}
	}
	header := record.Batch(h.window[m.Position-h.at:])
	size, err := record.Size(header)
	if err != nil || header.BaseOffset() != m.Offset || header.Span() <= 0 || m.Position+int64(size) > h.reach {
		return m, errAstray
	}
	return mark{Offset: header.EndOffset(), Position: m.Position + int64(size)}, nil
}
