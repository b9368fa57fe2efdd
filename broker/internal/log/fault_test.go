package log

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"sync"
	"syscall"
	"testing"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/simdisk"
	"github.com/onceward/onceward/internal/record"
)

// faulty fails, once or from then on, the change of the disk that has a given number.
type faulty struct {
	disk.FS
	left    int
	lasting bool
	failed  string // the kind of change, once it has
}

func (f *faulty) do(kind string, change func() error) error {
	if f.left--; f.left == -1 {
		f.failed = kind
	} else if f.left >= 0 || !f.lasting {
		return change()
	}
	return &fs.PathError{Op: kind, Err: syscall.ENOSPC}
}

func (f *faulty) Open(name string) (disk.File, error) {
	file, err := f.FS.Open(name)
	return faultyFile{file, f}, err
}

func (f *faulty) Create(name string) (file disk.File, err error) {
	err = f.do("create", func() error { file, err = f.FS.Create(name); return err })
	return faultyFile{file, f}, err
}

func (f *faulty) Remove(name string) error {
	return f.do("remove", func() error { return f.FS.Remove(name) })
}
func (f *faulty) Mkdir(name string) error {
	return f.do("mkdir", func() error { return f.FS.Mkdir(name) })
}
func (f *faulty) SyncDir(dir string) error {
	return f.do("syncdir", func() error { return f.FS.SyncDir(dir) })
}

func (f *faulty) Rename(from, to string) error {
	return f.do("rename", func() error { return f.FS.Rename(from, to) })
}

type faultyFile struct {
	disk.File
	fs *faulty
}

func (f faultyFile) Sync() error { return f.fs.do("sync", f.File.Sync) }

func (f faultyFile) Truncate(size int64) error {
	return f.fs.do("truncate", func() error { return f.File.Truncate(size) })
}

func (f faultyFile) WriteAt(p []byte, at int64) (int, error) {
	n, err := f.File.WriteAt(p[:len(p)/2], at) // so that a failure is a short write
	if err == nil {
		err = f.fs.do("write", func() error { n, err = f.File.WriteAt(p, at); return err })
	}
	return n, err
}

// ledger uses a log as a replica does, and notes what it may acknowledge. The
// record at an offset has that as its value, and one of four keys.
type ledger struct {
	*testing.T
	*Log
	acknowledged, deleted int64
}

const ledgerKeys = 4

func (g *ledger) write() error {
	var builder record.Builder
	offset := g.End()
	builder.Add(&record.Record{Key: []byte{byte(offset % ledgerKeys)}, Value: fmt.Appendf(nil, "%100d", offset)})
	b := builder.Finish(record.Stamp{ProducerID: 1, Sequence: int32(offset)})
	b.Place(offset, 0)
	err := g.Append(b)
	if err == nil {
		err = g.Sync()
	}
	if err == nil {
		g.acknowledged = offset + 1
	}
	return err
}

// work appends, rolls, compacts, deletes and truncates, and goes on after errors.
func (g *ledger) work() (failures []error) {
	note := func(err error) {
		if damage, ok := errors.AsType[*DamageError](err); ok {
			err = errors.Join(err, g.Condemn(damage.Offset))
		}
		if err != nil {
			failures = append(failures, err)
		}
	}
	for range 12 {
		note(g.write())
	}
	note(g.Compact(g.Context(), Compaction{UpTo: g.acknowledged, Writer: new(sync.Mutex)}))
	for range 5 {
		note(g.write())
	}
	g.deleted = max(g.deleted, g.acknowledged-ledgerKeys)
	note(g.DeleteBefore(g.deleted))
	kept := g.acknowledged
	note(g.write())
	g.acknowledged = kept
	note(g.Truncate(kept, true))
	return failures
}

func (g *ledger) check() {
	g.Helper()
	found := map[int64]bool{}
	must(g.T, g.Walk(g.Start(), math.MaxInt64, func(r *record.Record, _ int32) bool {
		found[r.Offset] = string(r.Value) == fmt.Sprintf("%100d", r.Offset)
		return true
	}))
	for offset := max(0, g.acknowledged-ledgerKeys); offset < g.acknowledged; offset++ {
		// A later record of the key that was never acknowledged is never compacted either.
		if !found[offset] {
			g.Fatalf("offset %d is lost; the log has %v", offset, found)
		}
	}
	if g.Start() > g.deleted {
		g.Fatalf("the log starts at %d, not by %d", g.Start(), g.deleted)
	}
	if g.End() > 0 {
		if _, duplicate, err := g.CheckSequence(batch(record.Stamp{ProducerID: 1, Sequence: int32(g.End() - 1)}, 1, 0, 0)); !duplicate {
			g.Fatalf("a retry of the last batch passes for new: %v", err)
		}
	}
}

func TestNoFailingChangeOfTheDiskLosesWhatWasAcknowledged(t *testing.T) {
	kinds := map[string]int{}
	for _, lasting := range []bool{false, true} {
		for _, powerCut := range []bool{false, true} {
			for n := 0; ; n++ {
				medium := simdisk.New(simdisk.NewMemory(), false, uint64(n))
				faults := &faulty{FS: medium.Mount(), left: n, lasting: lasting}
				g := &ledger{T: t, Log: New(faults, "log", 400)}
				failures := g.work()
				if faults.failed == "" {
					must(t, failures...)
					break
				}
				kinds[faults.failed]++
				t.Run(fmt.Sprintf("%s %d lasting %t power cut %t", faults.failed, n, lasting, powerCut), func(t *testing.T) {
					if g.T, faults.left = t, math.MaxInt; powerCut {
						must(t, medium.LosePower())
						var err error
						g.Log, err = Open(medium.Mount(), "log", 400)
						must(t, err)
					}
					g.check()
					must(t, g.work()...)
					g.check()
				})
			}
		}
	}
	if len(kinds) != 8 {
		t.Errorf("only these have failed: %v", kinds)
	}
}

func TestLogThatCouldNotBeReadComesBack(t *testing.T) {
	medium := simdisk.New(simdisk.NewMemory(), false, 1)
	g := &ledger{T: t, Log: New(medium.Mount(), "log", 1000), deleted: 8}
	for range 20 {
		must(t, g.write())
	}
	must(t, g.DeleteBefore(g.deleted))
	medium.Fail(func(simdisk.Op, string) error { return syscall.EIO })
	if g.Condemn(20) == nil || g.Reload() == nil {
		t.Fatal("the log was read")
	}
	medium.Fail(nil)
	if damage, ok := errors.AsType[*DamageError](g.write()); !ok || damage.Offset != 20 {
		t.Fatal(damage)
	}
	must(t, g.Reload())
	g.check()
	must(t, g.write())
}

func TestRetentionMakesRoomOnAFullDisk(t *testing.T) {
	medium := simdisk.New(simdisk.NewMemory(), false, 1)
	g := &ledger{T: t, Log: New(medium.Mount(), "log", 1000)}
	for range 20 {
		must(t, g.write())
	}
	medium.Limit(0)
	if err := g.write(); !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	g.deleted = 16
	must(t, g.DeleteBefore(g.deleted), g.write())
	g.check()
}
