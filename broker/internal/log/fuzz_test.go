package log

import (
	"bytes"
	"context"
	"errors"
	"math"
	"sync"
	"testing"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/simdisk"
	"github.com/onceward/onceward/internal/record"
)

func plant(t *testing.T, fs disk.FS, name string, content []byte) {
	t.Helper()
	must(t, fs.Mkdir("log"), disk.IgnoreMissing(fs.Remove("log/"+name)))
	file, err := fs.Create("log/" + name)
	must(t, err)
	_, err = file.WriteAt(content, 0)
	must(t, err, file.Close())
}

func FuzzSegment(f *testing.F) {
	good := append(segmentFormat.Seal(nil), batch(record.Stamp{ProducerID: 1}, 3, 10, 0)...)
	f.Add(good, false)
	f.Add(good[:len(good)-1], false)
	f.Add(append(segmentFormat.Seal(nil), record.Marker{}.Batch(1, 0, 0)...), true)
	f.Fuzz(func(t *testing.T, content []byte, seal bool) {
		content = bytes.Clone(content)
		for b, rest, err := record.Split(content[min(disk.Overhead, len(content)):]); seal && err == nil; b, rest, err = record.Split(rest) {
			b.Seal(b.Stamp()) // or the CRC would stop nearly everything
		}
		fs, stored := simdisk.NewMemory(), bytes.Clone(content)
		record.FoldEpochs(stored[min(disk.Overhead, len(stored)):])
		plant(t, fs, first+".log", stored)
		l, err := Open(fs, "log", 0)
		if errors.Is(err, disk.ErrNewer) {
			return
		}
		must(t, err)
		got, err := l.Read(0, math.MaxInt64, math.MaxInt32)
		if must(t, err); len(got) > 0 && !bytes.HasPrefix(content[disk.Overhead:], got) {
			t.Errorf("read bytes that the file does not start with")
		}
		exercise(l)
	})
}

// exercise uses a log in every way. Errors are in order, and panics and hangs are not.
func exercise(l *Log) {
	defer func() { _ = l.Close() }()
	_, _ = l.FirstAt(5, math.MaxInt64)
	_, _ = l.Latest(l.End())
	_, _ = l.Expired(5, 100, l.End())
	_, _, _ = l.ReadCommitted(l.Start(), l.Stable(l.End()), 100)
	_, _, _ = l.Scrub(0, l.End(), 100)
	l.Producers()
	l.EndOf(1)
	next := batch(record.Stamp{ProducerID: 1}, 1, 1, 0)
	_, _, _ = l.CheckSequence(next)
	next.Place(l.End(), 9)
	_ = l.Append(next)
	_ = l.Compact(context.Background(), Compaction{UpTo: l.End(), Writer: new(sync.Mutex)})
	_ = l.DeleteBefore(9)
	_ = l.Truncate(9, true)
}

// fuzzBody replaces one file of a sound log by a body with a good checksum.
func fuzzBody(f *testing.F, format disk.Format, name string) {
	build := func(t testing.TB) (disk.FS, map[int64][]byte) {
		fs, batches := simdisk.NewMemory(), map[int64][]byte{}
		l := New(fs, "log", 1092)
		for i := range int64(14) {
			b := batch(record.Stamp{ProducerID: 1, Sequence: int32(i)}, 1, 200, i)
			b.Place(i, 0)
			batches[i] = b
			must(t, l.Append(b))
		}
		must(t, l.DeleteBefore(5), l.Close())
		return fs, batches
	}
	fs, _ := build(f)
	body, err := format.Read(fs, "log/"+name)
	must(f, err)
	f.Add(body)
	f.Add(bytes.Replace(body, []byte(`{"1":{`), []byte(`{"2":null,"1":{`), 1))
	f.Add(bytes.Replace(body, []byte(`"p":12`), []byte(`"p":-1`), 1))
	f.Fuzz(func(t *testing.T, body []byte) {
		fs, batches := build(t)
		plant(t, fs, name, format.Seal(body))
		l, err := Open(fs, "log", 1092)
		if err != nil {
			return
		}
		for offset, want := range batches {
			if got, _ := l.Read(offset, offset+1, 1); len(got) > 0 && !bytes.Equal(got, want) {
				t.Errorf("offset %d gives another batch than was written", offset)
			}
		}
		exercise(l)
	})
}

func FuzzSummary(f *testing.F) { fuzzBody(f, summaryFormat, third+".sum") }

func FuzzOrigin(f *testing.F) { fuzzBody(f, originFormat, "origin") }
