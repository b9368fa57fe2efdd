package log

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/simdisk"
	"github.com/onceward/onceward/internal/record"
)

// keyed drives a compacted log with transactions, and keeps what a reader should end up with.
type keyed struct {
	*rapid.T
	disk      *simdisk.Disk
	log       *Log
	epoch     int32
	now       time.Time
	sequences map[int64]int32
	open      map[int64][]record.Record
	committed []record.Record
}

func (k *keyed) must(errs ...error) {
	k.Helper()
	if err := errors.Join(errs...); err != nil {
		k.Fatal(err)
	}
}

func (k *keyed) add(b record.Batch) {
	k.epoch += int32(rapid.IntRange(0, 9).Draw(k.T, "failover") / 9)
	_, duplicate, err := k.log.CheckSequence(b)
	b.Place(k.log.End(), k.epoch)
	if k.must(err, k.log.Append(b), k.log.Sync()); duplicate {
		k.Fatal("a new batch passed for a duplicate")
	}
}

// write is in a transaction for all but producer 0.
func (k *keyed) write(t *rapid.T) {
	id := rapid.Int64Range(0, 2).Draw(t, "producer")
	var builder record.Builder
	var records []record.Record
	for i := range rapid.Int64Range(1, 3).Draw(t, "records") {
		r := record.Record{Offset: k.log.End() + i, Key: []byte{rapid.ByteRange('a', 'd').Draw(t, "key")}}
		if rapid.IntRange(0, 3).Draw(t, "tombstone") > 0 {
			r.Value = fmt.Append(nil, r.Offset)
		}
		builder.Add(&r)
		records = append(records, r)
	}
	b := builder.Finish(record.Stamp{ProducerID: id, Sequence: k.sequences[id]})
	if k.sequences[id] += int32(len(records)); id == 0 {
		k.committed = append(k.committed, records...)
	} else {
		b.SealTransactional(b.Stamp())
		k.open[id] = append(k.open[id], records...)
	}
	k.add(b)
}

func (k *keyed) end(t *rapid.T) {
	id, commit := rapid.Int64Range(1, 2).Draw(t, "producer"), rapid.Bool().Draw(t, "commit")
	if k.add(record.Marker{Commit: commit}.Batch(id, 0, 0)); commit {
		k.committed = append(k.committed, k.open[id]...)
	}
	delete(k.open, id)
}

// compact may lose power at any write or sync.
func (k *keyed) compact(t *rapid.T) {
	left := rapid.IntRange(0, 30).Draw(t, "operations")
	k.disk.Fail(func(op simdisk.Op, _ string) error {
		if left -= min(int(op), 1); left < 0 {
			return simdisk.ErrDetached
		}
		return nil
	})
	k.now = k.now.Add(time.Minute)
	err := k.log.Compact(t.Context(), Compaction{UpTo: k.log.Stable(k.log.End()), Policy: Policy{Grace: time.Minute, DirtyRatio: 0.5}, Now: k.now, Writer: new(sync.Mutex)})
	if k.disk.Fail(nil); left >= 0 {
		k.must(err)
		return
	}
	if rapid.Bool().Draw(t, "power cut") {
		k.must(k.disk.LosePower())
	}
	end := k.log.End()
	_ = k.log.Close()
	k.log, err = Open(k.disk.Mount(), "log", 400)
	if k.must(err); k.log.End() != end || k.log.Flaw() == Corrupt {
		t.Fatalf("the log ends at %d with flaw %d, not at %d", k.log.End(), k.log.Flaw(), end)
	}
}

// table reads l as a consumer of committed records does.
func (k *keyed) table(l *Log) map[string]string {
	table := map[string]string{}
	for from, stable := l.Start(), l.Stable(l.End()); from < stable; {
		batches, aborted, err := l.ReadCommitted(from, stable, 300)
		k.must(err)
		for len(batches) > 0 {
			b, rest, _ := record.Split(batches)
			batches, from = rest, b.EndOffset()
			i := slices.IndexFunc(aborted, func(t Transaction) bool { return t.ProducerID == b.Stamp().ProducerID && t.First <= b.BaseOffset() })
			if i >= 0 && b.Control() {
				aborted = slices.Delete(aborted, i, i+1)
			} else if i < 0 && !b.Control() {
				_, err := b.Sift(func(r *record.Record) bool { put(table, r); return true })
				k.must(err)
			}
		}
	}
	return table
}

func put(table map[string]string, r *record.Record) {
	if table[string(r.Key)] = string(r.Value); r.Value == nil {
		delete(table, string(r.Key))
	}
}

func (k *keyed) check(t *rapid.T) {
	stable, want := k.log.End(), map[string]string{}
	for _, records := range k.open {
		stable = min(stable, records[0].Offset)
	}
	slices.SortFunc(k.committed, func(a, b record.Record) int { return int(a.Offset - b.Offset) })
	for _, r := range k.committed {
		if r.Offset < stable {
			put(want, &r)
		}
	}
	if got := k.table(k.log); k.log.Stable(k.log.End()) != stable || !maps.Equal(got, want) {
		t.Fatalf("a reader gets %v up to %d, want %v up to %d", got, k.log.Stable(k.log.End()), want, stable)
	}
}

func TestCompactionKeepsWhatAReaderEndsUpWith(t *testing.T) {
	shrunk := false
	rapid.Check(t, func(rt *rapid.T) {
		k := &keyed{T: rt, disk: simdisk.New(simdisk.NewMemory(), false, 1), sequences: map[int64]int32{}, open: map[int64][]record.Record{}}
		k.log = New(k.disk.Mount(), "log", 400)
		defer func() { _ = k.log.Close() }()
		for range 3 {
			rt.Repeat(map[string]func(*rapid.T){"write": k.write, "write more": k.write, "end": k.end, "compact": k.compact, "": k.check})
		}

		follower := New(k.disk.Mount(), "follower", 400)
		defer func() { _ = follower.Close() }()
		_ = k.log.Close()
		var err error
		k.log, err = Open(follower.fs, "log", 400)
		k.must(err, k.log.eachBatch(0, math.MaxInt64, func(b record.Batch) error {
			shrunk = shrunk || b.Count() == 0
			return follower.Append(b)
		}))
		if !maps.Equal(k.table(follower), k.table(k.log)) || !cmp.Equal(follower.history.Producers, k.log.history.Producers, cmpopts.IgnoreFields(producer{}, "Seen")) ||
			!slices.Equal(follower.history.Epochs, k.log.history.Epochs) {
			rt.Fatalf("a new follower has another state: %+v", follower.history)
		}
	})
	if !shrunk {
		t.Error("no log was ever compacted")
	}
}

func TestStableOffsetWaitsForTheMarkerToReplicate(t *testing.T) {
	l := open(t, t.TempDir())
	b := batch(record.NoStamp(), 2, 1, 0)
	b.SealTransactional(record.Stamp{ProducerID: 1})
	add(t, l, 0, b)
	add(t, l, 0, record.Marker{Commit: true}.Batch(1, 0, 0))
	if before, after := l.Stable(2), l.Stable(3); before != 0 || after != 3 {
		t.Errorf("stable to %d with the marker above the watermark, and then to %d", before, after)
	}
	b.SealTransactional(record.Stamp{ProducerID: 2})
	add(t, l, 0, b)
	if must(t, l.DeleteBefore(5)); l.Stable(5) != 5 {
		t.Errorf("stable to %d, below the log's start", l.Stable(5))
	}
}

type noRenames struct{ disk.FS }

func (noRenames) Rename(string, string) error { return errors.ErrUnsupported }

func TestCompactionWorksAgainAfterAFailure(t *testing.T) {
	dir, _ := filled(t)
	l := open(t, dir)
	c := Compaction{UpTo: l.End(), Writer: new(sync.Mutex)}
	l.fs = noRenames{l.fs}
	if err := l.Compact(t.Context(), c); !errors.Is(err, errors.ErrUnsupported) {
		t.Fatal(err)
	}
	l.fs = disk.Dir(dir)
	must(t, l.DeleteBefore(4), l.Compact(t.Context(), c))
}

func TestTombstoneGoesOnlyAfterItsGrace(t *testing.T) {
	l := open(t, t.TempDir())
	var b record.Builder
	b.Add(&record.Record{Key: []byte("k")})
	add(t, l, 0, b.Finish(record.NoStamp()))
	must(t, l.Roll())
	for _, c := range []struct {
		minute  int64
		records int
	}{{0, 1}, {59, 1}, {60, 0}} {
		must(t, l.Compact(t.Context(), Compaction{UpTo: 1, Policy: Policy{Grace: time.Hour, DirtyRatio: 0.5}, Now: time.Unix(60*c.minute, 0), Writer: new(sync.Mutex)}))
		if got, err := l.Read(0, 1, 1); err != nil || record.Batch(got).Count() != c.records {
			t.Fatalf("after %d minutes: %v, %v", c.minute, got, err)
		}
	}
}

func TestRetentionDoesNotMakeAFollowerCopyAnew(t *testing.T) {
	dir, _ := filled(t)
	l := open(t, dir)
	before := l.Purge()
	if must(t, l.DeleteBefore(4)); l.Purge() != before {
		t.Errorf("%+v, and then %+v", before, l.Purge())
	}
}

func TestFollowerTakesTheRestOfAFiller(t *testing.T) {
	l := open(t, t.TempDir())
	add(t, l, 0, batch(record.NoStamp(), 3, 1, 0))
	if must(t, l.Append(record.Filler(0, 10, 0))); l.End() != 10 {
		t.Errorf("the log ends at %d", l.End())
	}
}

func expired(t *testing.T, l *Log, before, maxBytes, upTo int64) int64 {
	t.Helper()
	start, err := l.Expired(before, maxBytes, upTo)
	must(t, err)
	return start
}

func TestProducersAndEpochsOutliveDeletion(t *testing.T) {
	dir := t.TempDir()
	leader, follower := open(t, dir), open(t, t.TempDir())
	for i := range int32(10) {
		add(t, leader, i/5, batch(record.Stamp{ProducerID: 1, Sequence: i}, 1, 200, int64(i)))
	}
	for before, want := range map[int64]int64{3: 0, 4: 4, 9: 8, 10: 10} {
		if got := expired(t, leader, before, -1, 10); got != want {
			t.Errorf("expired before time %d: %d, want %d", before, got, want)
		}
	}
	if bySize, byWatermark := expired(t, leader, 0, 1000, 10), expired(t, leader, 10, -1, 7); bySize != 4 || byWatermark != 4 {
		t.Errorf("expired by size %d, below the watermark %d", bySize, byWatermark)
	}
	must(t, leader.DeleteBefore(5))
	if l := open(t, dir); l.Start() != 5 || l.Base() != 4 {
		t.Errorf("start %d, base %d", l.Start(), l.Base())
	}
	must(t, leader.DeleteBefore(10))
	add(t, follower, 0, batch(record.Stamp{ProducerID: 1}, 1, 200, 0))
	origin, err := leader.Origin()
	must(t, err, follower.StartOver(origin))

	for _, l := range []*Log{open(t, dir), follower} {
		offset, duplicate, err := l.CheckSequence(batch(record.Stamp{ProducerID: 1, Sequence: 7}, 1, 200, 0))
		names, _ := l.fs.List(l.dir)
		segments := bases(names, segmentSuffix)
		if _, end := l.EndOf(0); err != nil || !duplicate || offset != 7 || end != 5 || l.Start() != 10 || l.Flaw() != None || len(segments) > 1 {
			t.Errorf("duplicate %t at %d, %v; epoch 0 ends at %d; start %d in %v", duplicate, offset, err, end, l.Start(), segments)
		}
		add(t, l, 1, batch(record.Stamp{ProducerID: 1, Sequence: 10}, 1, 200, 0))
	}
}

func TestPolicyDecidesWhenToCompact(t *testing.T) {
	for name, c := range map[string]struct {
		policy Policy
		want   int
	}{
		"too little is new":  {Policy{DirtyRatio: 0.5}, 4},
		"enough is new":      {Policy{DirtyRatio: 0.2}, 3},
		"it is too young":    {Policy{DirtyRatio: 0.2, MinLag: 2 * time.Minute}, 4},
		"it can wait":        {Policy{DirtyRatio: 0.5, MaxLag: 2 * time.Minute}, 4},
		"it has waited long": {Policy{DirtyRatio: 0.5, MinLag: time.Second, MaxLag: time.Second}, 3},
	} {
		l := New(simdisk.NewMemory(), "log", 1)
		write := func(keys string, policy Policy) {
			for _, key := range keys {
				var b record.Builder
				b.Add(&record.Record{Key: []byte{byte(key)}, Value: []byte{}})
				add(t, l, 0, b.Finish(record.NoStamp()))
			}
			policy.Grace = time.Hour
			must(t, l.Roll(), l.Compact(t.Context(), Compaction{Policy: policy, UpTo: l.End(), Now: time.Unix(60, 0), Writer: new(sync.Mutex)}))
		}
		write("abc", Policy{})
		write("a", c.policy)
		left := 0
		if must(t, l.Walk(0, l.End(), func(*record.Record, int32) bool { left++; return true })); left != c.want {
			t.Errorf("%s: %d records are left", name, left)
		}
	}
}
