package log

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/internal/record"
)

// Flaw is what lies on disk after the log's end.
type Flaw int

const (
	// None means nothing.
	None Flaw = iota
	// Torn means the start of a write that never finished, and so was never synced.
	Torn
	// Corrupt means bytes that may once have been synced batches.
	Corrupt
	// unwanted means a sound batch beyond the limit of a load.
	unwanted
)

// maxEpoch is far above any real leader epoch. No checksum covers that field.
const maxEpoch = 1 << 30

// Flaw tells why the log ends where it does.
func (l *Log) Flaw() Flaw {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.flaw
}

// load rebuilds all state from the batches on disk that end by limit.
func (l *Log) load(limit int64) (err error) {
	l.layout.Lock()
	defer l.layout.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if errors.Is(l.broken, errClosed) {
		return errClosed
	}
	defer func() {
		if l.broken = err; err != nil {
			l.segments, l.history, l.end, l.origin = nil, history{}, 0, origin{}
		}
		l.synced = max(min(l.synced, l.end), l.origin.Base)
		l.compacted = min(l.compacted, l.end)
	}()

	_ = l.closeActive() // nothing is buffered in it
	l.segments, l.leftovers, l.history, l.flaw, l.newNames = nil, nil, history{}, None, true
	l.version++
	if l.origin, err = l.readOrigin(); err != nil {
		return err
	}
	if l.surplus, err = l.listSegments(); err != nil {
		return err
	}
	l.end = l.origin.Base
	if err := l.loadSegments(limit); err != nil {
		return err
	}
	if len(l.surplus) > 0 && l.flaw != unwanted {
		l.flaw = Corrupt
	}
	return nil
}

func (l *Log) loadSegments(limit int64) (err error) {
	latest := l.origin.History // left encoded until a segment has to be read
	decode := func() error {
		if latest == nil {
			return nil
		}
		defer func() { latest = nil }()
		l.history = history{}
		return json.Unmarshal(latest, &l.history)
	}
	for l.flaw == None {
		for len(l.surplus) > 0 && l.surplus[0] < l.end {
			l.leftovers, l.surplus = append(l.leftovers, l.surplus[0]), l.surplus[1:]
		}
		if len(l.surplus) == 0 || l.surplus[0] != l.end {
			break
		}
		if n := len(l.segments); n > 0 && latest == nil {
			if l.segments[n-1].history, err = json.Marshal(&l.history); err != nil {
				return err
			}
		}
		if l.surplus = l.surplus[1:]; len(l.surplus) > 0 && l.surplus[0] <= limit {
			if sum := l.readSummary(l.end, l.surplus[0]); sum != nil {
				l.segments, l.end, latest = append(l.segments, &sum.Segment), sum.End, sum.History
				continue
			}
		}
		if err := decode(); err != nil {
			return err
		}
		if err := l.scan(limit); err != nil {
			return err
		}
	}
	return decode()
}

// scan reads the segment that starts at the log's end, and makes it the active one.
func (l *Log) scan(limit int64) error {
	_ = l.closeActive()
	name := l.name(l.end, segmentSuffix)
	file, err := l.fs.Open(name)
	if err != nil {
		return err
	}
	s := newSegment(l.end)
	l.active, l.segments = file, append(l.segments, s)
	size, err := file.Size()
	if err != nil {
		return err
	}
	if size < disk.Overhead {
		l.flaw = Torn
		return nil
	}
	r := bufio.NewReaderSize(io.NewSectionReader(file, 0, size), int(min(size+record.HeaderSize, 256<<10)))
	buf := make([]byte, disk.Overhead)
	n, _ := io.ReadFull(r, buf) // what cannot be read is damaged
	if _, err := segmentFormat.Unseal(buf[:n]); errors.Is(err, disk.ErrDamaged) {
		l.flaw = Corrupt
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	for s.Size = disk.Overhead; s.Size < size; {
		if buf, l.flaw = nextBatch(r, buf, size-s.Size); l.flaw != None {
			return nil
		}
		b := record.Batch(buf)
		if b.Verify() != nil || b.BaseOffset() != l.end || b.LeaderEpoch() < l.history.Epochs.Last() || b.LeaderEpoch() >= maxEpoch {
			l.flaw = Corrupt
			return nil
		}
		if b.EndOffset() > limit {
			l.flaw = unwanted
			return nil
		}
		l.admit(s, b)
	}
	return nil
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
		return buf, Torn
	}
	buf = slices.Grow(buf[:0], size)[:size]
	if _, err := io.ReadFull(r, buf); err != nil {
		return buf, Corrupt
	}
	return buf, None
}
