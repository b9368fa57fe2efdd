package log

import (
	"bytes"
	"errors"
	"testing"

	"github.com/onceward/onceward/internal/record"
)

const half = 150

// halfArrived returns a log of ten batches, and the first half of another.
func halfArrived(t *testing.T) (dir string, l *Log, a *Arrival, b record.Batch) {
	dir, _ = filled(t)
	l, b = open(t, dir), batch(record.Stamp{ProducerID: 7}, 2, 100, 0)
	b.Place(10, 1)
	a, err := l.Expect(b[:half])
	must(t, err)
	must(t, a.Write(b[:half], 0), l.Sync())
	return dir, l, a, b
}

func expectEnd(t *testing.T, l *Log, end int64, flaw Flaw) {
	t.Helper()
	if l.End() != end || l.Flaw() != flaw {
		t.Fatalf("end %d with flaw %d, want %d with %d", l.End(), l.Flaw(), end, flaw)
	}
}

func TestBatchInPiecesCountsOnlyOnceItIsWhole(t *testing.T) {
	dir, l, a, b := halfArrived(t)
	expectEnd(t, l, 10, Torn)
	expectEnd(t, open(t, dir), 10, Torn)
	must(t, a.Write(b[half:], half))
	a.Abandon()
	for _, l := range []*Log{l, open(t, dir)} {
		expectEnd(t, l, 12, None)
		got, err := l.Read(10, 12, 1<<20)
		offset, duplicate, unfit := l.CheckSequence(b)
		if must(t, err, unfit); !bytes.Equal(got, b) || !duplicate || offset != 10 || l.EpochAt(10) != 1 {
			t.Errorf("read %d bytes of %d, and a retry is put at %d", len(got), len(b), offset)
		}
	}
}

func TestBatchInPiecesIsRefusedIfDamagedOrOutOfPlace(t *testing.T) {
	dir, l, a, b := halfArrived(t)
	b[len(b)-1] ^= 1
	if err := a.Write(b[half:], half); !errors.Is(err, record.ErrCorrupt) {
		t.Fatal(err)
	}
	expectEnd(t, open(t, dir), 10, Torn)
	a.Abandon()
	expectEnd(t, open(t, dir), 10, None)
	b.Place(11, 1)
	if _, err := l.Expect(b[:half]); err == nil {
		t.Error("it took a batch that leaves a gap")
	}
}

func TestAnyOtherChangeEndsAnArrival(t *testing.T) {
	for name, change := range map[string]func(*testing.T, *Log){
		"append":   func(t *testing.T, l *Log) { add(t, l, 2, batch(record.NoStamp(), 1, 1, 0)) },
		"truncate": func(t *testing.T, l *Log) { must(t, l.Truncate(9, false)) },
		"condemn":  func(t *testing.T, l *Log) { must(t, l.Condemn(9)) },
		"roll":     func(t *testing.T, l *Log) { must(t, l.Roll()) },
	} {
		t.Run(name, func(t *testing.T) {
			_, l, a, b := halfArrived(t)
			change(t, l)
			end, flaw := l.End(), l.Flaw()
			if err := a.Write(b[half:], half); !errors.Is(err, ErrMoved) {
				t.Fatal(err)
			}
			a.Abandon()
			expectEnd(t, l, end, flaw)
		})
	}
}
