package record_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/onceward/onceward/internal/record"
)

// Positions in the header, which the tests know for themselves.
const (
	atAttributes = 22 // the low byte
	atLastDelta  = 23
	atCount      = 57
)

var (
	anyField  = rapid.OneOf(rapid.Just([]byte(nil)), rapid.Just([]byte{}), rapid.SliceOfN(rapid.Byte(), 1, 8), rapid.SliceOfN(rapid.Byte(), 50, 70))
	anyRecord = rapid.Custom(func(t *rapid.T) record.Record {
		r := record.Record{Timestamp: rapid.Int64Min(0).Draw(t, "time"), Key: anyField.Draw(t, "key"), Value: anyField.Draw(t, "value")}
		for range rapid.IntRange(0, 6).Draw(t, "headers") {
			r.Headers = append(r.Headers, kafka.Header{Key: rapid.SampledFrom([]string{"", "a", "id"}).Draw(t, "name"), Value: anyField.Draw(t, "header")})
		}
		return r
	})
	anyRecords = rapid.OneOf(rapid.SliceOfN(anyRecord, 1, 5), rapid.SliceOfN(anyRecord, 60, 80))
)

func build(records ...record.Record) record.Batch {
	var b record.Builder
	for i := range records {
		b.Add(&records[i])
	}
	return b.Finish(record.NoStamp())
}

func readAll(b record.Batch) ([]record.Record, error) {
	var r record.Reader
	var all []record.Record
	r.Reset(b)
	for rec := (record.Record{}); r.Next(&rec); {
		all = append(all, rec)
	}
	return all, r.Err()
}

func numbered(records []record.Record, base int64) []record.Record {
	records = slices.Clone(records)
	for i := range records {
		records[i].Offset = base + int64(i)
	}
	return records
}

func sameField(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

func expect(t rapid.TB, b record.Batch, want []record.Record) {
	t.Helper()
	got, err := readAll(b)
	if err := errors.Join(err, b.Verify(), b.CheckFresh()); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got, cmp.Comparer(sameField)); diff != "" {
		t.Fatalf("records (-want +got):\n%s", diff)
	}
	latest := slices.MaxFunc(want, func(a, b record.Record) int { return int(max(-1, min(1, a.Timestamp-b.Timestamp))) })
	if b.MaxTimestamp() != latest.Timestamp {
		t.Fatalf("max timestamp is %d, want %d", b.MaxTimestamp(), latest.Timestamp)
	}
}

// edited returns a copy of b, changed, with its length and CRC made right.
func edited(b record.Batch, change func(record.Batch) record.Batch) record.Batch {
	b = change(slices.Clone(b))
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-12))
	b.Seal(b.Stamp())
	return b
}

func setInt32(at int, v int32) func(record.Batch) record.Batch {
	return func(b record.Batch) record.Batch {
		binary.BigEndian.PutUint32(b[at:], uint32(v))
		return b
	}
}

func TestWhatIsBuiltReadsBackAndHasTheSizeForetold(t *testing.T) {
	var b record.Builder // reused, so that old contents would show
	rapid.Check(t, func(t *rapid.T) {
		records := anyRecords.Draw(t, "records")
		b.Clear()
		for i := range records {
			foretold := b.SizeWith(&records[i])
			if b.Add(&records[i]); b.Size() != foretold {
				t.Fatalf("size is %d, foretold %d", b.Size(), foretold)
			}
		}
		stamp := record.Stamp{ProducerID: rapid.Int64().Draw(t, "id"), Epoch: rapid.Int16().Draw(t, "epoch"), Sequence: rapid.Int32().Draw(t, "sequence")}
		batch := b.Finish(stamp)
		batch.Place(1000, 7)
		expect(t, batch, numbered(records, 1000))

		var theirs kmsg.RecordBatch
		if err := theirs.ReadFrom(batch); err != nil {
			t.Fatal(err)
		}
		got := []int64{theirs.FirstOffset, int64(theirs.PartitionLeaderEpoch), theirs.ProducerID, int64(theirs.ProducerEpoch), int64(theirs.FirstSequence), int64(theirs.NumRecords)}
		want := []int64{1000, 7, stamp.ProducerID, int64(stamp.Epoch), int64(stamp.Sequence), int64(len(records))}
		if !slices.Equal(got, want) || batch.Stamp() != stamp || batch.LeaderEpoch() != 7 || batch.EndOffset() != 1000+int64(len(records)) {
			t.Fatalf("kmsg reads the header as %v, want %v; our stamp is %v", got, want, batch.Stamp())
		}
	})
}

func TestFilterKeepsTheChosenRecordsAndNeverGrows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := anyRecords.Draw(t, "records")
		var b record.Builder
		for i := range records {
			b.Add(&records[i])
		}
		before := b.Size()
		var want []record.Record
		b.Filter(func(i int, key []byte) bool {
			if !sameField(key, records[i].Key) {
				t.Fatalf("record %d came with key %x", i, key)
			}
			keep := rapid.Bool().Draw(t, "keep")
			if keep {
				want = append(want, records[i])
			}
			return keep
		})
		if b.Size() > before {
			t.Fatalf("grew from %d to %d bytes", before, b.Size())
		}
		last := anyRecord.Draw(t, "added afterwards")
		b.Add(&last)
		expect(t, b.Finish(record.NoStamp()), numbered(append(want, last), 0))
	})
}

func TestSplit(t *testing.T) {
	one, two := build(record.Record{Value: []byte("1")}), build(record.Record{Value: []byte("22")})
	if first, rest, err := record.Split(slices.Concat(one, two)); err != nil || !bytes.Equal(first, one) || !bytes.Equal(rest, two) {
		t.Errorf("got %x, %x, %v", first, rest, err)
	}
	for n := range one {
		if _, _, err := record.Split(one[:n]); !errors.Is(err, record.ErrShort) {
			t.Errorf("%d of %d bytes: got %v", n, len(one), err)
		}
	}
	for _, length := range []int32{-1, 0, 48, math.MaxInt32} {
		if _, _, err := record.Split(setInt32(8, length)(slices.Clone(one))); !errors.Is(err, record.ErrCorrupt) {
			t.Errorf("length %d: got %v", length, err)
		}
	}
	one[16] = 1
	if _, _, err := record.Split(one); !errors.Is(err, record.ErrOldFormat) {
		t.Errorf("magic 1: got %v", err)
	}
}

func TestVerifyNoticesEveryFlippedBit(t *testing.T) {
	b := build(record.Record{Key: []byte("k"), Value: []byte("v")})
	for bit := 17 * 8; bit < len(b)*8; bit++ {
		b[bit/8] ^= 1 << (bit % 8)
		if err := b.Verify(); !errors.Is(err, record.ErrCorrupt) {
			t.Errorf("bit %d: got %v", bit, err)
		}
		b[bit/8] ^= 1 << (bit % 8)
	}
}

func TestCheckFreshRefusesWhatAConsumerCouldNotRead(t *testing.T) {
	good := build(record.Record{}, record.Record{}) // each is 7 bytes: length, attributes, time, offset, key, value, headers
	set := func(at int, v byte) func(record.Batch) record.Batch {
		return func(b record.Batch) record.Batch { b[at] = v; return b }
	}
	for name, change := range map[string]func(record.Batch) record.Batch{
		"count too high":   setInt32(atCount, 3),
		"sparse":           setInt32(atLastDelta, 5),
		"cut short":        func(b record.Batch) record.Batch { return b[:len(b)-1] },
		"no records":       func(b record.Batch) record.Batch { return b[:record.HeaderSize] },
		"trailing byte":    func(b record.Batch) record.Batch { return append(b, 0) },
		"offset repeated":  set(record.HeaderSize+7+3, 0),
		"key too long":     set(record.HeaderSize+4, 100),
		"negative headers": set(record.HeaderSize+6, 1),
		"unknown codec":    set(atAttributes, 5),
	} {
		if err := edited(good, change).CheckFresh(); !errors.Is(err, record.ErrCorrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAttributes(t *testing.T) {
	plain := build(record.Record{Timestamp: 5}, record.Record{Timestamp: 9})
	marked := edited(plain, func(b record.Batch) record.Batch { b[atAttributes] = 0x38; return b })
	if plain.Transactional() || plain.Control() || !marked.Transactional() || !marked.Control() {
		t.Error("the transactional and control bits are misread")
	}
	expect(t, marked, numbered([]record.Record{{Timestamp: 9}, {Timestamp: 9}}, 0)) // the broker's time wins
}

func TestSequencesWrap(t *testing.T) {
	for _, tc := range [][3]int32{{0, 5, 5}, {math.MaxInt32 - 1, 1, math.MaxInt32}, {math.MaxInt32, 1, 0}, {math.MaxInt32 - 1, 5, 3}} {
		if got := record.AddSequence(tc[0], int64(tc[1])); got != tc[2] {
			t.Errorf("%d + %d = %d, want %d", tc[0], tc[1], got, tc[2])
		}
	}
}
