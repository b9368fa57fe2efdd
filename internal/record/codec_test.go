package record_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/compress"
	"github.com/segmentio/kafka-go/protocol"

	"github.com/onceward/onceward/internal/record"
)

var codecs = []compress.Compression{compress.None, compress.Gzip, compress.Snappy, compress.Lz4, compress.Zstd}

func orders(n int) []record.Record {
	records := make([]record.Record, n)
	for i := range records {
		records[i] = record.Record{
			Offset:    int64(i),
			Timestamp: 1_700_000_000_000 + int64(i),
			Key:       fmt.Append(nil, "customer-", i%7),
			Value:     bytes.Repeat(fmt.Append(nil, "order-", i), 20),
			Headers:   []kafka.Header{{Key: "id", Value: fmt.Append(nil, i)}},
		}
	}
	records[0].Key, records[n-1].Value = nil, nil
	return records
}

func madeByKafkaGo(tb testing.TB, codec compress.Compression, records []record.Record) record.Batch {
	tb.Helper()
	theirs := make([]protocol.Record, len(records))
	for i, r := range records {
		theirs[i] = protocol.Record{Time: time.UnixMilli(r.Timestamp), Key: protocol.NewBytes(r.Key), Value: protocol.NewBytes(r.Value), Headers: r.Headers}
	}
	set := protocol.RecordSet{Version: 2, Attributes: protocol.Attributes(codec), Records: protocol.NewRecordReader(theirs...)}
	var buf bytes.Buffer
	if _, err := set.WriteTo(&buf); err != nil {
		tb.Fatal(err)
	}
	batch, rest, err := record.Split(buf.Bytes()[4:]) // after the set's length
	if err != nil || len(rest) > 0 || compress.Compression(batch[atAttributes]) != codec {
		tb.Fatalf("kafka-go wrote %x: %v", buf.Bytes(), err)
	}
	return batch
}

func withPayload(b record.Batch, codec compress.Compression, payload []byte) record.Batch {
	return edited(b, func(b record.Batch) record.Batch {
		b[atAttributes] = byte(codec)
		return append(b[:record.HeaderSize], payload...)
	})
}

func TestReadsKafkaGoInEveryCodec(t *testing.T) {
	want := orders(600) // several blocks of framed snappy and lz4
	for _, codec := range codecs {
		t.Run(codec.String(), func(t *testing.T) {
			batch := madeByKafkaGo(t, codec, want)
			expect(t, batch, want)

			cut := withPayload(batch, codec, batch[record.HeaderSize:len(batch)/2])
			if _, err := readAll(cut); !errors.Is(err, record.ErrCorrupt) {
				t.Errorf("half a payload gave %v", err)
			}
			emptied := withPayload(edited(batch, setInt32(atCount, 0)), codec, nil)
			if got, err := readAll(emptied); len(got) > 0 || err != nil || emptied.Span() != 600 {
				t.Errorf("a batch emptied by compaction gave %d records, %v", len(got), err)
			}
		})
	}
}

func TestKafkaGoReadsOurs(t *testing.T) {
	want := orders(100)
	batch := build(want...)
	var set protocol.RecordSet
	if _, err := set.ReadFrom(bytes.NewBuffer(append(binary.BigEndian.AppendUint32(nil, uint32(len(batch))), batch...))); err != nil {
		t.Fatal(err)
	}
	for _, w := range want {
		got, err := set.Records.ReadRecord()
		if err != nil {
			t.Fatal(err)
		}
		key, _ := protocol.ReadAll(got.Key)
		value, _ := protocol.ReadAll(got.Value)
		if got.Offset != w.Offset || got.Time.UnixMilli() != w.Timestamp || !sameField(key, w.Key) || !sameField(value, w.Value) ||
			!bytes.Equal(got.Headers[0].Value, w.Headers[0].Value) {
			t.Fatalf("got %+v, want %+v", got, w)
		}
	}
}

func TestReadsUnframedSnappy(t *testing.T) {
	want := orders(10)
	plain := build(want...)
	expect(t, withPayload(plain, compress.Snappy, snappy.Encode(nil, plain[record.HeaderSize:])), want)
}

func TestUnpackingStopsAtTheLimit(t *testing.T) {
	for _, codec := range codecs[1:] {
		t.Run(codec.String(), func(t *testing.T) {
			// Each format lets pieces follow one another, so one MiB is packed once.
			var piece bytes.Buffer
			w := codec.Codec().NewWriter(&piece)
			_, err := w.Write(make([]byte, 1<<20))
			if err := errors.Join(err, w.Close()); err != nil {
				t.Fatal(err)
			}
			start := 0
			if codec == compress.Snappy {
				start = 16 // the framing's header comes only once
			}
			payload := append(piece.Bytes(), bytes.Repeat(piece.Bytes()[start:], record.MaxDecompressed>>20)...)
			if _, err := readAll(withPayload(build(record.Record{}), codec, payload)); !errors.Is(err, record.ErrTooLarge) {
				t.Errorf("got %v", err)
			}
		})
	}
}

// FuzzBatch leaves the CRC unchecked, as whoever writes a batch can make it fit.
func FuzzBatch(f *testing.F) {
	for _, codec := range codecs {
		f.Add([]byte(madeByKafkaGo(f, codec, orders(2))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		batch, rest, err := record.Split(data)
		if err != nil {
			return
		}
		if len(batch)+len(rest) != len(data) {
			t.Fatal("Split lost bytes")
		}
		batch = edited(batch, func(b record.Batch) record.Batch { return b })
		records, err := readAll(batch)
		if err != nil && !errors.Is(err, record.ErrCorrupt) && !errors.Is(err, record.ErrTooLarge) {
			t.Fatalf("an error of no known kind: %v", err)
		}
		if batch.Verify() != nil || batch.CheckFresh() != nil {
			return
		}
		if err != nil || len(records) != batch.Count() {
			t.Fatalf("CheckFresh passed %d records, of which %d can be read: %v", batch.Count(), len(records), err)
		}
		again, err := readAll(build(records...))
		for i, r := range records {
			if err != nil || again[i].Timestamp != r.Timestamp || !sameField(again[i].Key, r.Key) || !sameField(again[i].Value, r.Value) {
				t.Fatalf("record %d changed when written again: %v", i, err)
			}
		}
	})
}
