package log

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/simdisk"
	"github.com/onceward/onceward/internal/record"
)

// counted is a file system that knows how many files were opened, and how many still are.
type counted struct {
	disk.FS
	opened, open int
}

type countedFile struct {
	disk.File
	fs *counted
}

func (c *counted) track(f disk.File, err error) (disk.File, error) {
	if err != nil {
		return nil, err
	}
	c.opened++
	c.open++
	return countedFile{f, c}, nil
}

func (c *counted) Open(name string) (disk.File, error)   { return c.track(c.FS.Open(name)) }
func (c *counted) Create(name string) (disk.File, error) { return c.track(c.FS.Create(name)) }

func (f countedFile) Close() error {
	f.fs.open--
	return f.File.Close()
}

// aged returns a disk whose log has one batch in each of n segments. Every tenth
// batch begins a transaction that the fifth after it aborts.
func aged(t *testing.T, n int64) *counted {
	fs := &counted{FS: simdisk.NewMemory()}
	l := New(fs, "log", 1)
	for i := range n {
		b := batch(record.NoStamp(), 1, 10, i)
		switch i % 10 {
		case 0:
			b.SealTransactional(record.Stamp{ProducerID: 1, Sequence: int32(i / 10)})
		case 5:
			b = record.Marker{}.Batch(1, 0, i)
		}
		add(t, l, 0, b)
	}
	must(t, l.Close())
	fs.opened = 0
	return fs
}

func reopen(t *testing.T, fs disk.FS) *Log {
	t.Helper()
	l, err := Open(fs, "log", 1)
	must(t, err)
	return l
}

// expectAged reads all that aged wrote.
func expectAged(t *testing.T, l *Log, n int64) {
	t.Helper()
	for i := range n {
		got, aborted, err := l.ReadCommitted(i, n, 1)
		if must(t, err); record.Batch(got).BaseOffset() != i || len(aborted) != 1-int(i%10/6) {
			t.Fatalf("offset %d gives batch %d, within the aborted transactions %v", i, record.Batch(got).BaseOffset(), aborted)
		}
		if at, err := l.FirstAt(i, n); err != nil || at.Offset != i {
			t.Fatalf("time %d is at %v, %v", i, at, err)
		}
	}
}

func TestOldSegmentsCostNeitherFilesNorIndexes(t *testing.T) {
	young, old := aged(t, 50), aged(t, 500)
	reopen(t, young)
	l := reopen(t, old)
	if old.opened != young.opened {
		t.Errorf("a start opens %d files of 50 segments, and %d of 500", young.opened, old.opened)
	}
	expectAged(t, l, 500)
	indexes := 0
	for _, s := range l.segments {
		if s.index != nil {
			indexes++
		}
	}
	if old.open != 1 || indexes > cachedIndexes+1 {
		t.Errorf("after all was read, %d files are open and %d indexes in memory", old.open, indexes)
	}
}

func TestOldSummariesAreRebuiltWhenNeeded(t *testing.T) {
	fs := aged(t, 50)
	l := reopen(t, fs)
	for _, base := range []int64{0, 1, 14, 15} {
		plant(t, fs, strings.TrimPrefix(l.name(base, summarySuffix), "log/"), []byte("rot"))
	}
	l = reopen(t, fs)
	if _, aborted, err := l.ReadCommitted(15, 50, 1); err != nil || len(aborted) != 1 || aborted[0].First != 10 {
		t.Fatalf("aborted %v, %v", aborted, err)
	}
	expectAged(t, l, 50)
	if sum, _ := l.readSummary(0, 1); sum == nil {
		t.Error("the summary was not written again")
	}
}

func TestScrubFindsDamageInAnOldSegment(t *testing.T) {
	for name, harm := range map[string]func(disk.File) error{
		"changed": func(f disk.File) error { _, err := f.WriteAt([]byte("rot"), 80); return err },
		"cut":     func(f disk.File) error { return f.Truncate(80) },
	} {
		fs := aged(t, 50)
		l := reopen(t, fs)
		file, err := fs.Open(l.name(7, segmentSuffix))
		must(t, err, harm(file))
		for from := int64(0); err == nil && from < l.Unread(); {
			from, _, err = l.Scrub(from, l.Unread(), 1000)
		}
		if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Offset != 7 {
			t.Fatalf("%s: %v", name, err)
		}
		if got, err := l.Read(7, 50, 1000); len(got) > 0 || err == nil {
			t.Errorf("%s: the damaged batch was read", name)
		}
		if must(t, l.Condemn(7)); l.End() != 7 || reopen(t, fs).End() != 7 {
			t.Errorf("%s: the log ends at %d, and after a start at %d", name, l.End(), reopen(t, fs).End())
		}
	}
}

func TestOnlyTheSameBatchesMendDamage(t *testing.T) {
	dir, size := filled(t)
	l := open(t, dir)
	sound, err := l.Read(5, 10, math.MaxInt32)
	must(t, err)
	edit(t, dir, second+".log", func(b []byte) []byte { clear(b[disk.Overhead+size+5:]); return b })
	_, err = l.Read(5, 10, 1)
	damage, _ := errors.AsType[*DamageError](err)
	otherEpoch, damaged := record.Batch(slices.Clone(sound)), slices.Clone(sound)
	otherEpoch.Place(5, 2)
	damaged[100] ^= 1
	for name, wrong := range map[string][]byte{"none": nil, "later": sound[size:], "of another epoch": otherEpoch, "damaged": damaged, "compacted": record.Filler(5, 6, 1)} {
		if l.Mend(damage, wrong) == nil {
			t.Errorf("mended with batches that are %s", name)
		}
	}
	beyond, err := l.Read(8, 10, math.MaxInt32)
	must(t, err, l.Mend(damage, slices.Concat(sound, beyond)))
	if got, err := open(t, dir).Read(5, 10, math.MaxInt32); err != nil || !slices.Equal(got, sound) || open(t, dir).End() != 10 {
		t.Errorf("read %d bytes, %v", len(got), err)
	}
	if must(t, l.Truncate(9, false)); l.Mend(damage, sound) == nil {
		t.Error("mended a log that has changed since")
	}
}

// A log that was copied from a compacted one has shorter batches than a peer that never compacted.
func TestLongerCopyDoesNotOverwriteSoundBatches(t *testing.T) {
	dir := t.TempDir()
	l, full := open(t, dir), batch(record.NoStamp(), 1, 50, 0)
	full.Place(0, 0)
	add(t, l, 0, record.Filler(0, 1, 0))
	add(t, l, 0, batch(record.NoStamp(), 1, 200, 0))
	edit(t, dir, first+".log", func(b []byte) []byte { b[disk.Overhead+30] ^= 1; return b })
	_, err := l.Read(0, 2, 1)
	damage, _ := errors.AsType[*DamageError](err)
	if l.Mend(damage, full) == nil {
		t.Error("mended with a batch of another length")
	}
	if _, err := l.Read(1, 2, 1); err != nil {
		t.Error(err)
	}
}

func TestStartNoticesThatAnOldSegmentIsGone(t *testing.T) {
	fs := aged(t, 50)
	must(t, fs.Remove(reopen(t, fs).name(7, segmentSuffix)))
	if l := reopen(t, fs); l.End() != 7 || l.Flaw() != Corrupt {
		t.Errorf("end %d with flaw %d", l.End(), l.Flaw())
	}
}

func TestOnlyRecentCutsAreKept(t *testing.T) {
	l := New(simdisk.NewMemory(), "log", 1)
	var all []int64
	for range 2 * keptCuts {
		add(t, l, 0, batch(record.NoStamp(), 1, 1, 0))
		add(t, l, 0, batch(record.NoStamp(), 1, 1, 0))
		must(t, l.Truncate(0, true))
		_, stamps, err := l.listAside()
		must(t, err)
		all = append(all, stamps[len(stamps)-1])
	}
	if names, stamps, _ := l.listAside(); len(stamps) != keptCuts || len(names[all[keptCuts]]) != 2 {
		t.Errorf("of %v, there are %v", all, names)
	}
	must(t, l.PruneAside(time.Now().Add(asideLife+time.Hour)))
	if names, _, _ := l.listAside(); len(names) > 0 {
		t.Errorf("a month later there are %v", names)
	}
}

func TestSegmentsRollBeforeTheyOverflow(t *testing.T) {
	l := New(simdisk.NewMemory(), "log", 1000)
	var batches []byte
	for i := range int64(10) {
		b := batch(record.NoStamp(), 1, 200, 0)
		b.Place(i, 0)
		batches = append(batches, b...)
	}
	must(t, l.Append(batches)) // as a follower does
	for i, s := range l.segments {
		if s.Size > 1000 || s.Base != 3*int64(i) {
			t.Errorf("segment %d begins at %d and has %d bytes", i, s.Base, s.Size)
		}
	}
}

func TestForgottenProducersRetryIsRefused(t *testing.T) {
	fs := simdisk.NewMemory()
	l := New(fs, "log", 0)
	retry := batch(record.Stamp{ProducerID: 1, Sequence: 1}, 1, 0, 100)
	add(t, l, 0, retry)
	open := batch(record.NoStamp(), 1, 0, 0)
	open.SealTransactional(record.Stamp{ProducerID: 2})
	add(t, l, 0, open)
	must(t, l.ForgetProducers(time.Now().Add(producerLife-time.Hour)))
	if _, duplicate, err := l.CheckSequence(retry); !duplicate {
		t.Fatalf("forgotten early: %v", err)
	}
	must(t, l.ForgetProducers(time.Now().Add(producerLife+time.Hour)), l.Roll())
	for _, l := range []*Log{l, reopen(t, fs)} {
		if left := l.Producers(); len(left) != 1 || left[0].OpenFrom != 1 {
			t.Errorf("it remembers %+v", left)
		}
		if _, _, err := l.CheckSequence(retry); !errors.Is(err, kafka.UnknownProducerId) {
			t.Errorf("the retry gets %v", err)
		}
		for _, stamp := range []record.Stamp{{ProducerID: 1, Sequence: 2}, {ProducerID: 3}} {
			_, _, err := l.CheckSequence(batch(stamp, 1, 0, 101))
			must(t, err)
		}
	}
}

func TestCrowdedLogRefusesNewProducersRatherThanForgetRecentOnes(t *testing.T) {
	l, now := New(simdisk.NewMemory(), "log", 0), time.Now()
	b := batch(record.NoStamp(), 1, 0, 0)
	join := func(from, upTo int64) {
		for id := from; id < upTo; id++ {
			b.Seal(record.Stamp{ProducerID: id})
			b.Place(id, 0)
			l.history.add(b, now)
		}
	}
	join(0, maxProducers)
	newcomer := batch(record.Stamp{ProducerID: math.MaxInt64}, 1, 0, 0)
	must(t, l.ForgetProducers(now.Add(retryWindow-time.Minute)))
	if _, _, err := l.CheckSequence(newcomer); !errors.Is(err, kafka.NotEnoughReplicas) || l.history.Producers[0] == nil {
		t.Fatalf("with %d producers: %v", len(l.history.Producers), err)
	}
	must(t, l.ForgetProducers(now.Add(retryWindow+time.Minute)))
	if _, _, err := l.CheckSequence(newcomer); err != nil || len(l.history.Producers) > manyProducers || l.history.Producers[maxProducers-1] == nil {
		t.Fatalf("with %d producers: %v", len(l.history.Producers), err)
	}
	if join(maxProducers, 3*maxProducers); len(l.history.Producers) > 2*maxProducers { // as when a log is copied
		t.Errorf("%d producers are remembered", len(l.history.Producers))
	}
}
