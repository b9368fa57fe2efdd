package log

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/onceward/onceward/broker/internal/disk"
)

var summaryFormat = disk.Format{Magic: "OWSM", Version: 1}

// summary describes a full segment. Its file has a line of JSON with these
// fields, and then the log's history up to End.
type summary struct {
	Base, End int64
	Outline   outline
	Index     index

	history json.RawMessage // left encoded, as it is seldom needed
}

func (l *Log) saveSummary(sum *summary) error {
	head, err := json.Marshal(sum)
	if err != nil {
		return err
	}
	return summaryFormat.Write(l.fs, l.name(sum.Base, summarySuffix), slices.Concat(head, []byte("\n"), sum.history))
}

// readSummary returns nil unless there is a summary that fits the segment on disk.
// It fails only if either is from a later release, which is no damage to repair.
func (l *Log) readSummary(base, end int64) (*summary, error) {
	var sum summary
	body, err := summaryFormat.Read(l.fs, l.name(base, summarySuffix))
	if errors.Is(err, disk.ErrNewer) {
		return nil, err
	}
	head, history, _ := bytes.Cut(body, []byte("\n"))
	if err != nil || json.Unmarshal(head, &sum) != nil || sum.Base != base || sum.End != end || !sum.sound() {
		return nil, nil
	}
	size, err := l.measure(base)
	if errors.Is(err, disk.ErrNewer) {
		return nil, err
	}
	if err != nil || size != sum.Outline.Size {
		return nil, nil
	}
	sum.history = history
	return &sum, nil
}

// measure returns the size of a segment's file. Damage to its header harms no batch, and is overlooked.
func (l *Log) measure(base int64) (size int64, err error) {
	name := l.name(base, segmentSuffix)
	file, err := l.fs.Open(name)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	header := make([]byte, disk.Overhead)
	n, _ := file.ReadAt(header, 0)
	if _, err := segmentFormat.Unseal(header[:n]); errors.Is(err, disk.ErrNewer) {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	return file.Size()
}

// sound reports whether the marks begin with the segment, rise, and lie within it.
func (sum *summary) sound() bool {
	marks := sum.Index.Marks
	if len(marks) == 0 || marks[0].Offset != sum.Base || marks[0].Position != disk.Overhead {
		return false
	}
	next := mark{Offset: sum.End, Position: sum.Outline.Size}
	for _, m := range slices.Backward(marks) {
		if m.Offset >= next.Offset || m.Position >= next.Position {
			return false
		}
		next = m
	}
	return true
}

// summarise describes s, which ends at end with history h. If others can see s, mu must be held.
func summarise(s *segment, end int64, h *history) (sum *summary, err error) {
	s.thin(len(s.Marks))
	s.Marks = slices.Clone(s.Marks) // without the room that the dense marks took
	s.Stable = h.firstOpen(end)
	sum = &summary{Base: s.Base, End: end, Outline: s.outline, Index: *s.index}
	sum.history, err = json.Marshal(h)
	return sum, err
}

// summaryOf returns that of full segment i, and makes it anew if its file is
// unusable. Only the writer may call it without holding the layout.
func (l *Log) summaryOf(i int) (*summary, error) {
	if l.closed() {
		return nil, errClosed
	}
	if sum, err := l.readSummary(l.segments[i].Base, l.segments[i+1].Base); sum != nil || err != nil {
		return sum, err
	}
	l.rebuilding.Lock()
	defer l.rebuilding.Unlock()
	l.mu.Lock()
	sum := &summary{history: l.origin.History}
	l.mu.Unlock()
	known := i
	for ; known >= 0; known-- {
		if found, err := l.readSummary(l.segments[known].Base, l.segments[known+1].Base); err != nil {
			return nil, err
		} else if found != nil {
			sum = found
			break
		}
	}
	h, err := decodeHistory(sum.history)
	for ; err == nil && known < i; known++ {
		if sum, err = l.rebuild(l.segments[known+1].Base, l.segments[known+2].Base, &h); err == nil {
			_ = l.saveSummary(sum) // or it is rebuilt again
		}
	}
	return sum, err
}

func (l *Log) rebuild(base, end int64, h *history) (*summary, error) {
	file, err := l.openSegment(base)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	s := newSegment(base)
	reached, flaw, err := s.scan(file, h, end)
	if err != nil {
		return nil, err
	}
	if reached != end || flaw != None {
		return nil, &DamageError{l.dir, reached, disk.ErrDamaged}
	}
	return summarise(s, end, h)
}
