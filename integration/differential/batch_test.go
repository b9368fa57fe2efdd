package differential_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Places in a record batch, and the bits of its attributes.
const (
	lengthEnd, crcEnd, batchHeader = 12, 21, 61

	codecBits, appendTimeBit, transactionalBit, controlBit = 0x07, 0x08, 0x10, 0x20
)

// timeSpan is how many milliseconds after dawn a record may be stamped.
const timeSpan = 1000

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// batch is encoded without the project's own code, so that the two share no mistake.
type batch struct {
	kmsg.RecordBatch
	records []kmsg.Record
}

func (s *session) drawBatch() batch {
	b := batch{RecordBatch: kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: pick[int16](s, 0, 0, 0, 1, 2, 3, 4),
		FirstTimestamp: s.dawn + s.rng.Int64N(timeSpan), ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}}
	for i := range 1 + s.rng.Int32N(3) {
		r := kmsg.Record{
			OffsetDelta: i, TimestampDelta64: int64(i) * (s.rng.Int64N(100) - 30),
			Key:   mostly(s, fmt.Appendf(nil, "k%d", s.rng.IntN(9)), nil, []byte{}),
			Value: mostly(s, fmt.Appendf(nil, "v%d", s.rng.IntN(1e6)), nil, []byte{}),
		}
		if s.chance(20) {
			r.Headers = []kmsg.Header{{Key: "h", Value: pick(s, []byte("x"), nil)}}
		}
		b.records, b.MaxTimestamp = append(b.records, r), max(b.MaxTimestamp, b.FirstTimestamp+r.TimestampDelta64)
	}
	b.NumRecords, b.LastOffsetDelta = int32(len(b.records)), int32(len(b.records)-1)
	return b
}

func (s *session) encode(b batch) []byte {
	for _, r := range b.records {
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	codecs := map[int16]kgo.CompressionCodec{1: kgo.GzipCompression(), 2: kgo.SnappyCompression(), 3: kgo.Lz4Compression(), 4: kgo.ZstdCompression()}
	if codec, ok := codecs[b.Attributes&codecBits]; ok {
		b.Records = s.compress(codec, b.Records)
	}
	return seal(b.AppendTo(nil))
}

// seal sets the length and the CRC.
func seal(raw []byte) []byte {
	binary.BigEndian.PutUint32(raw[lengthEnd-4:], uint32(len(raw)-lengthEnd))
	binary.BigEndian.PutUint32(raw[crcEnd-4:], crc32.Checksum(raw[crcEnd:], castagnoli))
	return raw
}

// flaw spoils a batch before it is encoded, or after.
type flaw struct {
	name   string
	before func(b *batch)
	after  func(raw []byte) []byte
}

// flaws lacks null records, to which Kafka never answers.
var flaws = []flaw{
	{name: "count too high", before: func(b *batch) { b.NumRecords++ }},
	{name: "count too low", before: func(b *batch) { b.NumRecords-- }},
	{name: "a record missing", before: func(b *batch) { b.records = b.records[:len(b.records)-1] }},
	{name: "a record too many", before: func(b *batch) { b.records = append(b.records, b.records[0]) }},
	{name: "no records", before: func(b *batch) { b.records, b.NumRecords, b.LastOffsetDelta = nil, 0, -1 }},
	{name: "wrong last offset", before: func(b *batch) { b.LastOffsetDelta += 2 }},
	{name: "wrong offset, compressed", before: func(b *batch) { b.records[0].OffsetDelta, b.Attributes = 7, max(b.Attributes, 1) }},
	{name: "base offset set", before: func(b *batch) { b.FirstOffset = 5 }},
	{name: "leader epoch set", before: func(b *batch) { b.PartitionLeaderEpoch = 9 }},
	{name: "control batch", before: func(b *batch) { b.Attributes |= controlBit }},
	{name: "transactional bit", before: func(b *batch) { b.Attributes |= transactionalBit }},
	{name: "append time bit", before: func(b *batch) { b.Attributes |= appendTimeBit }},
	{name: "unknown codec", before: func(b *batch) { b.Attributes |= codecBits }},
	{name: "old magic", before: func(b *batch) { b.Magic = 1 }},
	{name: "new magic", before: func(b *batch) { b.Magic = 3 }},
	{name: "no sequence", before: func(b *batch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = strangeProducer, 0, -1 }},
	{name: "latest time too low", before: func(b *batch) { b.MaxTimestamp -= 200 }},
	{name: "latest time too high", before: func(b *batch) { b.MaxTimestamp += 200 }},
	{name: "latest time unset", before: func(b *batch) { b.MaxTimestamp = -1 }},
	{name: "far future", before: func(b *batch) { b.FirstTimestamp += 1e9; b.MaxTimestamp += 1e9 }},
	{name: "too large", before: func(b *batch) { b.Attributes &^= codecBits; b.records[0].Value = make([]byte, 1<<20+100) }},
	{name: "bad CRC", after: func(raw []byte) []byte { raw[len(raw)-1]++; return raw }},
	{name: "cut short", after: func(raw []byte) []byte { return raw[:len(raw)-3] }},
	{name: "cut in the header", after: func(raw []byte) []byte { return raw[:8] }},
	{name: "records cut short", after: func(raw []byte) []byte { return seal(raw[:batchHeader+4]) }},
	{name: "length too low", after: func(raw []byte) []byte { return slices.Replace(raw, lengthEnd-4, lengthEnd, 0, 0, 0, 5) }},
	{name: "two batches", after: func(raw []byte) []byte { return slices.Repeat(raw, 2) }},
	{name: "no bytes", after: func([]byte) []byte { return []byte{} }},
}

func (s *session) spoil(b batch) []byte {
	f := pick(s, flaws...)
	if s.notes = append(s.notes, f.name); f.before != nil {
		f.before(&b)
		return s.encode(b)
	}
	return f.after(s.encode(b))
}

func (s *session) compress(codec kgo.CompressionCodec, plain []byte) []byte {
	compressor, err := kgo.DefaultCompressor(codec)
	s.must(err)
	packed, _ := compressor.Compress(new(bytes.Buffer), plain)
	return packed
}
