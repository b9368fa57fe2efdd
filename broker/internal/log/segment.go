package log

import (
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
	nameDigits    = 20

	// The newest denseMarks batches each have a mark, so that a reader at the tail reads nothing in vain.
	denseMarks = 256
	// MarkSpacing is how many bytes lie between the older entries of a segment's index.
	MarkSpacing = 32 << 10
)

var segmentFormat = disk.Format{Magic: "OWLG", Version: 1}

// writeBatches stores whole batches, or the first piece of one. To save a copy, it folds their
// epochs into their CRCs in place, and takes that back before it returns.
func writeBatches(file disk.File, batches []byte, position int64) error {
	record.FoldEpochs(batches)
	defer record.FoldEpochs(batches)
	_, err := file.WriteAt(batches, position)
	return err
}

// segment is one file of a log. The last is always known in full. Of any other,
// the outline is zero until first needed, and the index is nil unless cached.
type segment struct {
	Base int64
	outline
	*index
}

type outline struct {
	Size    int64 // up to the end of the last good batch; 0 without a header
	MaxTime int64
	// FirstTime is that of the first batch that has one, or negative.
	FirstTime int64
	HasAborts bool `json:",omitempty"`
	// HasEmpty means that a batch has no records, which only compaction brings about.
	HasEmpty bool `json:",omitempty"`
	// Stable, of a full segment, is an offset below which no transaction that ends after it begins.
	Stable int64
}

type index struct {
	Marks []mark
	// Aborted lists the transactions whose abort marker the segment holds.
	Aborted []Transaction `json:",omitempty"`

	thinned int // how many marks are spaced out already
}

// mark is where a batch starts.
type mark struct {
	Offset     int64 `json:"o"`
	Position   int64 `json:"p"`
	TimeBefore int64 `json:"t"` // the latest timestamp in the segment before it
}

func newSegment(base int64) *segment {
	return &segment{base, outline{MaxTime: math.MinInt64, FirstTime: record.NoTimestamp}, &index{}}
}

func (s *segment) add(b record.Batch, aborts *Transaction) {
	if aborts != nil {
		s.Aborted, s.HasAborts = append(s.Aborted, *aborts), true
	}
	s.Marks = append(s.Marks, mark{b.BaseOffset(), s.Size, s.MaxTime})
	size, _ := record.Size(b) // as b may be only the header
	s.Size, s.HasEmpty = s.Size+int64(size), s.HasEmpty || b.Count() == 0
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
	return path.Join(l.dir, fmt.Sprintf("%0*d%s", nameDigits, base, suffix))
}

// bases returns the first offset of each segment that has a file with the suffix among the sorted names.
func bases(names []string, suffix string) (found []int64) {
	for _, name := range names {
		digits, ok := strings.CutSuffix(name, suffix)
		if !ok || len(digits) != nameDigits {
			continue
		}
		if base, err := strconv.ParseUint(digits, 10, 63); err == nil {
			found = append(found, int64(base))
		}
	}
	return found
}
