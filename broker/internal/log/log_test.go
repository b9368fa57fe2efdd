package log

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/simdisk"
	"github.com/onceward/onceward/internal/record"
)

func batch(stamp record.Stamp, records, valueSize int, timestamp int64) record.Batch {
	var b record.Builder
	for range records {
		b.Add(&record.Record{Timestamp: timestamp, Value: bytes.Repeat([]byte{'v'}, valueSize)})
	}
	return b.Finish(stamp)
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func add(t *testing.T, l *Log, epoch int32, b record.Batch) {
	t.Helper()
	b.Place(l.End(), epoch)
	must(t, l.Append(b))
}

func open(t *testing.T, dir string) *Log {
	t.Helper()
	l, err := Open(disk.Dir(dir), "log", 1092)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// filled returns a directory whose log has ten batches of one record in epoch 1, four to a
// segment, and the size of a batch.
func filled(t *testing.T) (dir string, size int) {
	dir = t.TempDir()
	l := open(t, dir)
	for range 10 {
		b := batch(record.NoStamp(), 1, 200, 0)
		add(t, l, 1, b)
		size = len(b)
	}
	must(t, l.Close())
	return dir, size
}

func edit(t *testing.T, dir, name string, change func([]byte) []byte) {
	t.Helper()
	path := filepath.Join(dir, "log", name)
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(content), 0o600))
}

const (
	first  = "00000000000000000000"
	second = "00000000000000000004"
	third  = "00000000000000000008"
)

func TestOpenTellsATornTailFromDamage(t *testing.T) {
	_, size := filled(t)
	flip := func(at int) func([]byte) []byte { return func(b []byte) []byte { b[at] ^= 1; return b } }
	for name, c := range map[string]struct {
		file   string
		change func([]byte) []byte
		end    int64
		flaw   Flaw
	}{
		"cut in the last batch":  {third + ".log", func(b []byte) []byte { return b[:len(b)-1] }, 9, Torn},
		"cut in its header":      {third + ".log", func(b []byte) []byte { return b[:len(b)-size+5] }, 9, Torn},
		"cut in the file header": {third + ".log", func(b []byte) []byte { return b[:3] }, 8, Torn},
		"zeros at the end":       {third + ".log", func(b []byte) []byte { return append(b, make([]byte, 100)...) }, 10, Corrupt},
		"bit in a record":        {third + ".log", flip(disk.Overhead + 100), 8, Corrupt},
		"bit in a length":        {third + ".log", flip(disk.Overhead + size + 9), 9, Corrupt},
		"bit in an offset":       {third + ".log", flip(disk.Overhead + size + 7), 9, Corrupt},
		"bit in the file header": {third + ".log", flip(9), 8, Corrupt},
		"cut in a full segment":  {second + ".log", func(b []byte) []byte { return b[:len(b)-1] }, 7, Corrupt},
		"bit in a summary":       {second + ".sum", flip(30), 10, None},
	} {
		t.Run(name, func(t *testing.T) {
			dir, _ := filled(t)
			edit(t, dir, c.file, c.change)
			l := open(t, dir)
			if l.End() != c.end || l.Flaw() != c.flaw {
				t.Fatalf("end %d with flaw %d, want %d with %d", l.End(), l.Flaw(), c.end, c.flaw)
			}
			add(t, l, 1, batch(record.NoStamp(), 1, 1, 0))
			if l = open(t, dir); l.End() != c.end+1 || l.Flaw() != None {
				t.Errorf("after an append, end %d with flaw %d", l.End(), l.Flaw())
			}
			kept, err := filepath.Glob(filepath.Join(dir, "log", "*.cut"))
			if err != nil || (len(kept) > 0) != (c.flaw == Corrupt) {
				t.Errorf("set aside: %v, %v", kept, err)
			}
		})
	}
}

func TestMissingSegmentEndsTheLog(t *testing.T) {
	for name, end := range map[string]int64{first: 0, second: 4} {
		dir, _ := filled(t)
		must(t, os.Remove(filepath.Join(dir, "log", name+".log")))
		if l := open(t, dir); l.End() != end || l.Flaw() != Corrupt {
			t.Errorf("without %s: end %d with flaw %d", name, l.End(), l.Flaw())
		}
	}
}

func TestReadNeverReturnsDamage(t *testing.T) {
	dir, size := filled(t)
	edit(t, dir, second+".log", func(b []byte) []byte { b[disk.Overhead+size+100] ^= 1; return b })
	l := open(t, dir)
	if got, err := l.Read(4, 10, math.MaxInt32); err != nil || len(got) != size {
		t.Fatalf("read %d bytes before the damage, %v; want %d", len(got), err, size)
	}
	_, err := l.Read(5, 10, math.MaxInt32)
	damage, ok := errors.AsType[*DamageError](err)
	if !ok || damage.Offset != 5 {
		t.Fatal(err)
	}
	must(t, l.Condemn(damage.Offset))
	for _, l := range []*Log{l, open(t, dir)} {
		if l.End() != 5 || l.Flaw() != Corrupt {
			t.Errorf("end %d with flaw %d", l.End(), l.Flaw())
		}
	}
}

func TestTruncateStopsAtDamageAndDropsNothing(t *testing.T) {
	dir, _ := filled(t)
	l := open(t, dir)
	edit(t, dir, second+".log", func(b []byte) []byte { b[disk.Overhead+100] ^= 1; return b })
	if damage, ok := errors.AsType[*DamageError](l.Truncate(7, false)); !ok || damage.Offset != 4 {
		t.Fatal(damage)
	}
	if _, err := os.Stat(filepath.Join(dir, "log", third+".log")); err != nil {
		t.Error(err)
	}
}

func TestTruncateSetsAsideAllThatItDropsIfAsked(t *testing.T) {
	const base, end = 4, 10
	for _, offset := range []int64{base + 1, base, base - 1} {
		for _, keep := range []bool{true, false} {
			dir, size := filled(t)
			l := open(t, dir)
			must(t, l.DeleteBefore(base), l.Truncate(offset, keep))
			names, err := filepath.Glob(filepath.Join(dir, "log", "*"+asideSuffix))
			must(t, err)
			var got, want int64
			for _, name := range names {
				content, err := os.ReadFile(name)
				must(t, err)
				got += int64(len(content) / size)
			}
			if keep {
				want = end - max(offset, base)
			}
			if got != want || l.End() > offset {
				t.Errorf("a cut at %d with keep %t ends the log at %d and sets %d batches aside, want %d", offset, keep, l.End(), got, want)
			}
		}
	}
}

func TestOpenNoticesEveryChangedBitOfAHeader(t *testing.T) {
	fs, epochs := simdisk.NewMemory(), []int32{1, 6, 6}
	l := New(fs, "log", 0)
	for _, epoch := range epochs {
		add(t, l, epoch, batch(record.NoStamp(), 1, 10, 0))
	}
	sound, err := disk.ReadAll(fs, "log/"+first+".log")
	must(t, err, l.Close())
	size := (len(sound) - disk.Overhead) / len(epochs)
	for i := range epochs {
		for bit := range 8 * record.HeaderSize {
			changed := bytes.Clone(sound)
			changed[disk.Overhead+i*size+bit/8] ^= 1 << (bit % 8)
			plant(t, fs, first+".log", changed)
			l, err := Open(fs, "log", 0)
			if must(t, err); l.End() != int64(i) || l.Flaw() != Corrupt {
				t.Errorf("bit %d of byte %d in batch %d: end %d with flaw %d", bit%8, bit/8, i, l.End(), l.Flaw())
			}
			must(t, l.Close())
		}
	}
}

func TestReadNoticesAChangedEpoch(t *testing.T) {
	dir, _ := filled(t)
	edit(t, dir, first+".log", func(b []byte) []byte { b[disk.Overhead+13] ^= 1; return b })
	if _, err := open(t, dir).Read(0, 10, 1); !errors.As(err, new(*DamageError)) {
		t.Fatal(err)
	}
}

func TestNewerFileIsRefused(t *testing.T) {
	for name, format := range map[string]disk.Format{third + ".log": segmentFormat, second + ".log": segmentFormat, second + ".sum": summaryFormat, "origin": originFormat} {
		dir, _ := filled(t)
		must(t, open(t, dir).DeleteBefore(1))
		format.Version++
		edit(t, dir, name, func(b []byte) []byte {
			if format.Magic == segmentFormat.Magic {
				return append(format.Seal(nil), b[disk.Overhead:]...)
			}
			return format.Seal(b[disk.Overhead:])
		})
		if _, err := Open(disk.Dir(dir), "log", 0); !errors.Is(err, disk.ErrNewer) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSequences(t *testing.T) {
	type send struct {
		id      int64
		epoch   int16
		seq     int32
		records int
		offset  int64
		dup     bool
		err     error
	}
	for name, sends := range map[string][]send{
		"an empty log demands 0":              {{1, 0, 5, 1, 0, false, kafka.OutOfOrderSequenceNumber}, {1, 0, 0, 1, 0, false, nil}},
		"a used one takes a stranger's word":  {{1, 0, 0, 1, 0, false, nil}, {2, 0, 7, 1, 1, false, nil}},
		"a gap is refused":                    {{1, 0, 0, 2, 0, false, nil}, {1, 0, 3, 1, 0, false, kafka.OutOfOrderSequenceNumber}},
		"an overlap is no duplicate":          {{1, 0, 0, 2, 0, false, nil}, {1, 0, 0, 3, 0, false, kafka.OutOfOrderSequenceNumber}},
		"writers without an id are not known": {{-1, -1, -1, 1, 0, false, nil}, {-1, -1, -1, 1, 1, false, nil}},
		"sequences wrap": {
			{1, 0, 0, 1, 0, false, nil}, {2, 0, math.MaxInt32 - 1, 3, 1, false, nil}, {2, 0, 1, 1, 4, false, nil}, {2, 0, math.MaxInt32 - 1, 3, 1, true, nil},
		},
		"a higher epoch starts at 0 and fences the lower": {
			{1, 0, 0, 1, 0, false, nil}, {1, 1, 1, 1, 0, false, kafka.OutOfOrderSequenceNumber}, {1, 1, 0, 1, 1, false, nil}, {1, 0, 1, 1, 0, false, kafka.InvalidProducerEpoch},
		},
		"five batches are remembered": {
			{1, 0, 0, 1, 0, false, nil}, {1, 0, 1, 1, 1, false, nil}, {1, 0, 2, 1, 2, false, nil}, {1, 0, 3, 1, 3, false, nil}, {1, 0, 4, 1, 4, false, nil},
			{1, 0, 0, 1, 0, true, nil}, {1, 0, 5, 1, 5, false, nil}, {1, 0, 1, 1, 1, true, nil}, {1, 0, 0, 1, 0, false, kafka.OutOfOrderSequenceNumber},
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for i, s := range sends {
				l := open(t, dir) // anew each time, and with full segments, so that all comes from disk
				b := batch(record.Stamp{ProducerID: s.id, Epoch: s.epoch, Sequence: s.seq}, s.records, 600, 0)
				offset, dup, err := l.CheckSequence(b)
				if offset != s.offset || dup != s.dup || !errors.Is(err, s.err) {
					t.Fatalf("send %d: offset %d, duplicate %t, %v", i, offset, dup, err)
				}
				if err == nil && !dup {
					add(t, l, 0, b)
				}
			}
		})
	}
}

func TestThinnedIndexStillFindsEveryBatch(t *testing.T) {
	l := New(disk.Dir(t.TempDir()), "log", 0)
	defer func() { must(t, l.Close()) }()
	const batches = 5 * denseMarks
	for i := range int64(batches) {
		add(t, l, 0, batch(record.NoStamp(), 2, 100, i))
	}
	if marks := len(l.segments[0].Marks); marks >= 2*denseMarks {
		t.Errorf("%d marks", marks)
	}
	for i := range int64(batches) {
		got, err := l.Read(2*i+1, math.MaxInt64, 1)
		if b, rest, bad := record.Split(got); err != nil || bad != nil || len(rest) > 0 || b.BaseOffset() != 2*i {
			t.Fatalf("batch %d: %d bytes, %v", i, len(got), errors.Join(err, bad))
		}
	}
	if at, err := l.FirstAt(300, math.MaxInt64); err != nil || at != (Position{600, 0, 300}) {
		t.Errorf("FirstAt = %v, %v", at, err)
	}
}
