package log

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/internal/record"
)

// drain reads s in pieces of at most size bytes, and returns what it gave before any error.
func drain(s *Stretch, size int, wary bool) (got []byte, err error) {
	for buf := make([]byte, size); err == nil && s.Left() > 0; {
		var n int
		n, err = s.Next(buf, wary)
		got = append(got, buf[:n]...)
	}
	return got, err
}

func TestStretchHasWhatReadReturns(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	l := New(disk.Dir(t.TempDir()), "log", 400<<10)
	defer func() { must(t, l.Close()) }()
	for i := range int32(1500) {
		size := random.IntN(100)
		if random.IntN(100) == 0 {
			size = random.IntN(40 << 10)
		}
		add(t, l, i/200, batch(record.NoStamp(), 1+random.IntN(4), size, 0))
	}
	for range 1000 {
		from := random.Int64N(l.End())
		upTo, maxBytes := from+random.Int64N(1<<random.IntN(14)), 1+random.IntN(1<<random.IntN(21))
		want, err := l.Read(from, upTo, maxBytes)
		must(t, err)
		s := l.Locate(from, upTo, maxBytes, 0)
		if s == nil {
			if len(want) > 0 {
				t.Fatalf("no stretch from %d to %d, where Read has %d bytes", from, upTo, len(want))
			}
			continue
		}
		got, err := drain(s, record.HeaderSize+random.IntN(8<<10), random.IntN(2) == 0)
		must(t, err)
		// Read may stop short of maxBytes, by what it had to skip.
		if !bytes.HasPrefix(got, want) || len(want) == 0 || len(got) > max(maxBytes, len(want)) || len(got) != s.Size {
			t.Fatalf("from %d to %d in %d bytes: got %d of %d, and Read has %d", from, upTo, maxBytes, len(got), s.Size, len(want))
		}
		if end := endOfLast(got); s.End != end || end > upTo || s.LastEpoch != l.EpochAt(end-1) {
			t.Fatalf("from %d to %d: it ends at %d, and says %d in epoch %d", from, upTo, end, s.End, s.LastEpoch)
		}
	}
}

func TestStretchNeverGivesAWholeDamagedBatchAndToTheWaryNoneOfIt(t *testing.T) {
	dir, size := filled(t)
	l := open(t, dir)
	sound, err := l.Read(0, 4, 1<<20)
	must(t, err)
	for at := 2 * size; at < 3*size; at++ {
		for _, wary := range []bool{false, true} {
			s := l.Locate(0, 4, 1<<20, 0)
			flip := func(b []byte) []byte { b[disk.Overhead+at] ^= 1; return b }
			if !wary {
				edit(t, dir, first+".log", flip)
			}
			got, err := drain(s, 100, wary)
			if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Offset != 2 {
				t.Fatalf("byte %d: %v", at, err)
			}
			if len(got) >= 3*size || wary && !bytes.HasPrefix(sound[:2*size], got) {
				t.Fatalf("byte %d: it gave %d bytes, with wary %v", at, len(got), wary)
			}
			if wary {
				edit(t, dir, first+".log", flip)
			}
		}
	}
}

func TestStretchBlamesTheBatchInWhichAShortenedFileEnds(t *testing.T) {
	dir, size := filled(t)
	s := open(t, dir).Locate(0, 4, 1<<20, 0)
	edit(t, dir, first+".log", func(b []byte) []byte { return b[:disk.Overhead+2*size+10] })
	_, err := drain(s, 1<<20, false)
	if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Offset != 2 {
		t.Fatal(err)
	}
}

func TestStretchOutlivesARollButNoCut(t *testing.T) {
	dir, _ := filled(t)
	l := open(t, dir)
	rolled, cut := l.Locate(8, 10, 1<<20, 0), l.Locate(8, 10, 1<<20, 0)
	must(t, l.Roll())
	_, err := drain(rolled, 100, true)
	must(t, err, l.Truncate(9, false))
	add(t, l, 1, batch(record.NoStamp(), 1, 200, 1)) // which has the offset, epoch and length of the one that was cut
	if _, err := drain(cut, 100, true); !errors.Is(err, ErrMoved) {
		t.Fatal(err)
	}
}

func TestSegmentWithAnEmptyBatchGivesNoStretch(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir)
	add(t, l, 0, batch(record.NoStamp(), 1, 200, 0))
	must(t, l.Append(record.Filler(1, 5, 0)), l.Roll())
	for _, l := range []*Log{l, open(t, dir)} {
		if l.Locate(0, 5, 1<<20, 0) != nil {
			t.Error("a consumer's answer would have the empty batch")
		}
	}
}
