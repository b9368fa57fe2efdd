package log

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/onceward/onceward/broker/internal/simdisk"
	"github.com/onceward/onceward/internal/record"
)

// model drives a log and keeps the batches that it should hold.
type model struct {
	disk    *simdisk.Disk
	log     *Log
	batches []record.Batch
	epoch   int32
	synced  int64
	// lostPower means that the unsynced tail may have a hole, which passes for damage.
	lostPower bool
}

func (m *model) reopen(t *rapid.T) {
	var err error
	_ = m.log.Close()
	if m.log, err = Open(m.disk.Mount(), "log", 600); err != nil {
		t.Fatal(err)
	}
	if m.log.End() < m.synced || m.log.Flaw() == Corrupt && !m.lostPower {
		t.Fatalf("the log ends at %d with flaw %d, and was synced to %d", m.log.End(), m.log.Flaw(), m.synced)
	}
	m.synced = m.log.End()
}

func (m *model) cut(offset int64) {
	m.batches = slices.DeleteFunc(m.batches, func(b record.Batch) bool { return b.EndOffset() > offset })
	m.synced = min(m.synced, m.end())
}

func (m *model) end() int64 {
	if len(m.batches) == 0 {
		return 0
	}
	return m.batches[len(m.batches)-1].EndOffset()
}

func (m *model) Append(t *rapid.T) {
	m.epoch += rapid.Int32Range(0, 1).Draw(t, "epoch step")
	stamp := record.Stamp{ProducerID: 1, Sequence: int32(m.end())}
	b := batch(stamp, rapid.IntRange(1, 3).Draw(t, "records"), rapid.IntRange(0, 200).Draw(t, "size"), rapid.Int64Range(0, 20).Draw(t, "time"))
	// After a cut this is the retry of a batch that is gone, which must not pass for a duplicate.
	offset, duplicate, err := m.log.CheckSequence(b)
	b.Place(offset, m.epoch)
	if err := errors.Join(err, m.log.Append(b)); err != nil || duplicate {
		t.Fatalf("duplicate %t, %v", duplicate, err)
	}
	m.batches = append(m.batches, b)
}

func (m *model) Sync(t *rapid.T) {
	if err := m.log.Sync(); err != nil {
		t.Fatal(err)
	}
	m.synced = m.end()
}

func (m *model) Truncate(t *rapid.T) {
	offset := m.end() - rapid.Int64Range(0, min(8, m.end())).Draw(t, "records")
	if err := m.log.Truncate(offset, false); err != nil {
		t.Fatal(err)
	}
	m.cut(offset)
}

func (m *model) Kill(t *rapid.T) { m.reopen(t) }

func (m *model) LosePower(t *rapid.T) {
	m.lostPower = true
	if err := m.disk.LosePower(); err != nil {
		t.Fatal(err)
	}
	m.reopen(t)
	m.cut(m.log.End())
}

func (m *model) Check(t *rapid.T) {
	if m.log.End() != m.end() {
		t.Fatalf("the log ends at %d, not %d", m.log.End(), m.end())
	}
	from, upTo := rapid.Int64Range(0, m.end()).Draw(t, "from"), rapid.Int64Range(0, m.end()).Draw(t, "up to")
	limit, timestamp, epoch := rapid.IntRange(1, 900).Draw(t, "limit"), rapid.Int64Range(0, 21).Draw(t, "at"), rapid.Int32Range(0, m.epoch).Draw(t, "epoch")
	var want, got []byte
	latest := NoPosition()
	wantAt, wantEpoch, wantEnd := NoPosition(), epoch, int64(0)
	for _, b := range m.batches {
		if b.EndOffset() > from && b.EndOffset() <= upTo {
			want = append(want, b...)
		}
		if b.EndOffset() <= upTo && b.MaxTimestamp() > latest.Timestamp {
			latest = Position{b.BaseOffset(), b.LeaderEpoch(), b.MaxTimestamp()}
		}
		if wantAt.Offset < 0 && b.MaxTimestamp() >= timestamp {
			wantAt = Position{b.BaseOffset(), b.LeaderEpoch(), b.MaxTimestamp()}
		}
		if b.LeaderEpoch() <= epoch {
			wantEpoch, wantEnd = b.LeaderEpoch(), b.EndOffset()
		}
	}
	for {
		read, err := m.log.Read(from, upTo, limit)
		if size, _ := record.Size(read); err != nil || len(read) > max(limit, size) {
			t.Fatalf("read %d bytes, %v", len(read), err)
		}
		if got = append(got, read...); len(read) == 0 {
			break
		}
		for len(read) > 0 {
			b, rest, _ := record.Split(read)
			read, from = rest, b.EndOffset()
		}
	}
	if !bytes.Equal(got, want) {
		t.Fatalf("read %d bytes that are not the %d written", len(got), len(want))
	}
	if at, err := m.log.FirstAt(timestamp, math.MaxInt64); err != nil || at != wantAt {
		t.Fatalf("FirstAt = %v, %v; want %v", at, err, wantAt)
	}
	if at, err := m.log.Latest(upTo); err != nil || at != latest {
		t.Fatalf("Latest = %v, %v; want %v", at, err, latest)
	}
	if found, end := m.log.EndOf(epoch); found != wantEpoch || end != wantEnd {
		t.Fatalf("EndOf = %d, %d; want %d, %d", found, end, wantEpoch, wantEnd)
	}
}

func TestLogKeepsWhatWasSyncedAndForgetsWhatWasCut(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		m := &model{disk: simdisk.New(simdisk.NewMemory(), false, rapid.Uint64().Draw(rt, "disk seed"))}
		m.log = New(m.disk.Mount(), "log", 600)
		defer func() { _ = m.log.Close() }()
		rt.Repeat(map[string]func(*rapid.T){
			"append": m.Append, "append again": m.Append, "append more": m.Append,
			"sync": m.Sync, "truncate": m.Truncate, "kill": m.Kill, "lose power": m.LosePower, "": m.Check,
		})
	})
}
