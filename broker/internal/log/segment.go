package log

import (
	"encoding/json"
	"fmt"
	"math"
	"path"
	"sort"
	"strconv"
	"strings"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/internal/record"
)

const (
	segmentSuffix = ".log"
	summarySuffix = ".sum"

	// The newest denseMarks batches each have a mark, so that a reader at the tail reads nothing in vain.
	denseMarks = 256
	// MarkSpacing is how many bytes lie between the older entries of a segment's index.
	MarkSpacing = 32 << 10
)

var (
	segmentFormat = disk.Format{Magic: "OWLG", Version: 1}
	summaryFormat = disk.Format{Magic: "OWSM", Version: 1}
)

type segment struct {
	Base    int64
	Size    int64 // up to the end of the last good batch; 0 without a header
	MaxTime int64
	// FirstTime is that of the first batch that has one, or negative.
	FirstTime int64
	Marks     []mark
	// Aborted lists the transactions whose abort marker it holds.
	Aborted []Transaction `json:",omitempty"`

	thinned int // how many marks are spaced out already
	// history is the log's up to the segment's end, if it is full and has no summary.
	history json.RawMessage
}

// mark is where a batch starts.
type mark struct {
	Offset     int64 `json:"o"`
	Position   int64 `json:"p"`
	TimeBefore int64 `json:"t"` // the latest timestamp in the segment before it
}

func newSegment(base int64) *segment {
	return &segment{Base: base, MaxTime: math.MinInt64, FirstTime: record.NoTimestamp}
}

func (s *segment) add(b record.Batch, aborts *Transaction) {
	if aborts != nil {
		s.Aborted = append(s.Aborted, *aborts)
	}
	s.Marks = append(s.Marks, mark{b.BaseOffset(), s.Size, s.MaxTime})
	s.Size += int64(len(b))
	if s.FirstTime < 0 {
		s.FirstTime = b.MaxTimestamp()
	}
	s.MaxTime = max(s.MaxTime, b.MaxTimestamp())
	if len(s.Marks)-s.thinned >= 2*denseMarks {
		s.thin(len(s.Marks) - denseMarks)
	}
}

// thin spaces out the first n marks.
func (s *segment) thin(n int) {
	kept := s.Marks[:s.thinned]
	for _, m := range s.Marks[s.thinned:n] {
		if len(kept) == 0 || m.Position-kept[len(kept)-1].Position >= MarkSpacing {
			kept = append(kept, m)
		}
	}
	s.thinned, s.Marks = len(kept), append(kept, s.Marks[n:]...)
}

// span returns a mark at or before the batch that holds from, and a position
// by which all batches below upTo have ended.
func (s *segment) span(from, upTo int64) (start mark, end int64) {
	start = s.Marks[sort.Search(len(s.Marks), func(i int) bool { return s.Marks[i].Offset > from })-1]
	if i := sort.Search(len(s.Marks), func(i int) bool { return s.Marks[i].Offset >= upTo }); i < len(s.Marks) {
		return start, s.Marks[i].Position
	}
	return start, s.Size
}

// segmentAt returns the index of the segment that holds offset, or -1 if that is before the first.
func (l *Log) segmentAt(offset int64) int {
	return sort.Search(len(l.segments), func(i int) bool { return l.segments[i].Base > offset }) - 1
}

func (l *Log) name(base int64, suffix string) string {
	return path.Join(l.dir, fmt.Sprintf("%020d%s", base, suffix))
}

// listSegments returns the first offset of each segment on disk, in order.
func (l *Log) listSegments() ([]int64, error) {
	names, err := l.fs.List(l.dir)
	var bases []int64
	for _, name := range names {
		base, err := strconv.ParseInt(strings.TrimSuffix(name, segmentSuffix), 10, 64)
		if err == nil && path.Base(l.name(base, segmentSuffix)) == name {
			bases = append(bases, base)
		}
	}
	return bases, err
}

// summary describes a full segment, and the log's history up to its end.
type summary struct {
	Segment segment
	End     int64
	History json.RawMessage // left encoded, as only the last is needed
}

func (l *Log) writeSummary(s *segment) error {
	l.mu.Lock()
	history, err := json.Marshal(&l.history)
	l.mu.Unlock()
	if err != nil {
		return err
	}
	return l.saveSummary(s, l.end, history)
}

func (l *Log) saveSummary(s *segment, end int64, history json.RawMessage) error {
	l.mu.Lock()
	s.thin(len(s.Marks))
	l.mu.Unlock()
	body, err := json.Marshal(summary{*s, end, history})
	if err != nil {
		return err
	}
	return summaryFormat.Write(l.fs, l.name(s.Base, summarySuffix), body)
}

func (l *Log) historyAfter(s *segment, end int64) (json.RawMessage, error) {
	if s.history != nil {
		return s.history, nil
	}
	if sum := l.readSummary(s.Base, end); sum != nil {
		return sum.History, nil
	}
	return nil, fmt.Errorf("%s is unreadable; the next start rebuilds it", l.name(s.Base, summarySuffix))
}

// readSummary returns nil unless there is a summary that fits the segment on disk.
func (l *Log) readSummary(base, end int64) *summary {
	var sum summary
	body, err := summaryFormat.Read(l.fs, l.name(base, summarySuffix))
	if err != nil || json.Unmarshal(body, &sum) != nil || sum.Segment.Base != base || sum.End != end {
		return nil
	}
	file, err := l.fs.Open(l.name(base, segmentSuffix))
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	if size, err := file.Size(); err != nil || size != sum.Segment.Size {
		return nil
	}
	return &sum
}
