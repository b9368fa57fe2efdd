package log

import (
	"bytes"
	"errors"
	"testing"

	"github.com/onceward/onceward/broker/internal/disk"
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

// A follower takes a refusal for a fault of its own, and leaves the ISR.
func TestArrivalRefusesNothingThatADamagedStretchGives(t *testing.T) {
	dir, _ := filled(t)
	leader, follower := open(t, dir), open(t, t.TempDir())
	relayed := 0
	for bit := range 8 * record.HeaderSize {
		flip := func(b []byte) []byte { b[disk.Overhead+bit/8] ^= 1 << (bit % 8); return b }
		s := leader.Locate(0, 4, 1<<20, 0)
		edit(t, dir, first+".log", flip)
		got, err := drain(s, 100, false)
		edit(t, dir, first+".log", flip)
		if !errors.As(err, new(*DamageError)) {
			t.Fatalf("bit %d: %v", bit, err)
		}
		if len(got) == 0 {
			continue
		}
		relayed++
		a, err := follower.Expect(got)
		if err == nil {
			err = a.Write(got, 0)
		}
		if err != nil || follower.End() != 0 {
			t.Fatalf("bit %d: the follower ends at %d, with %v", bit, follower.End(), err)
		}
	}
	if relayed == 0 {
		t.Error("no damaged header was passed on")
	}
}

func TestMarkerInPiecesIsRefused(t *testing.T) {
	l, marker := open(t, t.TempDir()), record.Marker{}.Batch(7, 0, 0)
	marker.Place(0, 0)
	a, err := l.Expect(marker[:record.HeaderSize])
	must(t, err)
	must(t, a.Write(marker[:record.HeaderSize], 0))
	if err := a.Write(marker[record.HeaderSize:], record.HeaderSize); !errors.Is(err, record.ErrCorrupt) {
		t.Fatal(err)
	}
	expectEnd(t, l, 0, Torn)
}
