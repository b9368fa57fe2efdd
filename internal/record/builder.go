package record

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/segmentio/kafka-go"
)

// Record is one message in a batch. A nil Key or Value is Kafka's null, which
// differs from an empty one.
type Record struct {
	Offset    int64 // set by Reader, ignored by Builder
	Timestamp int64 // Unix milliseconds
	Key       []byte
	Value     []byte
	Headers   []kafka.Header
}

// Measured is a Record whose size was taken once, for all who need it.
type Measured struct {
	Record
	fields int
}

// Measure must follow every change to the Record. It returns its size as the first of a batch.
func (m *Measured) Measure() int {
	m.fields = m.fieldsSize()
	body := leastPrefix + m.fields
	return varintSize(int64(body)) + body
}

// leastPrefix is the size of a record's attributes, and of a time delta and an offset delta of 0.
const leastPrefix = 3

// Builder writes one uncompressed batch. The zero value is an empty batch.
type Builder struct {
	buf       []byte
	count     int32
	firstTime int64
	maxTime   int64
}

// Reset empties the builder and lets it write into buf, which may be nil.
func (b *Builder) Reset(buf []byte) { *b = Builder{buf: buf[:0]} }

// Clear empties the builder and keeps its memory.
func (b *Builder) Clear() { b.Reset(b.buf) }

// Count is the number of records added.
func (b *Builder) Count() int { return int(b.count) }

// Size is the length of the batch so far.
func (b *Builder) Size() int { return max(len(b.buf), HeaderSize) }

// SizeWith is the length that the batch would have after Add(r).
func (b *Builder) SizeWith(r *Record) int {
	body := b.bodySize(r, r.fieldsSize())
	return b.Size() + varintSize(int64(body)) + body
}

// Add copies r into the batch.
func (b *Builder) Add(r *Record) {
	body := b.bodySize(r, r.fieldsSize())
	// append alone grows a large batch by a quarter at a time, and so copies it over and over.
	if need := b.Size() + varintSize(int64(body)) + body; need > cap(b.buf) {
		b.buf = append(make([]byte, 0, max(need, 2*len(b.buf))), b.buf...)
	}
	b.put(r, body)
}

func (b *Builder) put(r *Record, body int) {
	buf := b.buf
	if b.count == 0 {
		buf = append(buf, make([]byte, HeaderSize)...)
		b.firstTime, b.maxTime = r.Timestamp, r.Timestamp
	}
	buf = binary.AppendVarint(buf, int64(body))
	buf = append(buf, 0) // attributes, unused by Kafka
	buf = binary.AppendVarint(buf, r.Timestamp-b.firstTime)
	buf = binary.AppendVarint(buf, int64(b.count))
	buf = appendBytes(buf, r.Key)
	buf = appendBytes(buf, r.Value)
	buf = binary.AppendVarint(buf, int64(len(r.Headers)))
	for _, h := range r.Headers {
		buf = binary.AppendVarint(buf, int64(len(h.Key)))
		buf = append(buf, h.Key...)
		buf = appendBytes(buf, h.Value)
	}
	b.buf = buf
	b.count++
	b.maxTime = max(b.maxTime, r.Timestamp)
}

// Filter removes the records for which keep, given each one's position and key
// in turn, returns false. The batch never grows by it: times stay relative to
// that of the first record ever added.
func (b *Builder) Filter(keep func(i int, key []byte) bool) {
	if b.count == 0 {
		return
	}
	next, kept, total := HeaderSize, b.buf[:HeaderSize], b.Count()
	b.count, b.maxTime = 0, math.MinInt64
	for i := range total {
		var body []byte
		body, next = field(b.buf, next)
		timeDelta, at := varint(body, 1)
		_, at = varint(body, at)
		fields := body[at:]
		if key, _ := field(fields, 0); !keep(i, key) {
			continue
		}
		// What is written never passes what is still to be read.
		kept = binary.AppendVarint(kept, int64(1+varintSize(timeDelta)+varintSize(int64(b.count))+len(fields)))
		kept = binary.AppendVarint(append(kept, 0), timeDelta)
		kept = append(binary.AppendVarint(kept, int64(b.count)), fields...)
		b.count++
		b.maxTime = max(b.maxTime, b.firstTime+timeDelta)
	}
	if b.buf = kept; b.count == 0 {
		b.Clear()
	}
}

// Finish returns the sealed batch, which shares the builder's memory. At least
// one record must have been added.
func (b *Builder) Finish(s Stamp) Batch {
	batch := b.Unsealed()
	batch.Seal(s)
	return batch
}

// Unsealed is Finish without the stamp and the CRC.
func (b *Builder) Unsealed() Batch {
	b.describe(b.buf, len(b.buf))
	return b.buf
}

// describe fills in the header of a batch of size bytes, but for the stamp and the CRC.
func (b *Builder) describe(header Batch, size int) {
	header.Place(0, -1)
	binary.BigEndian.PutUint32(header[atLength:], uint32(size-atLeaderEpoch))
	header[atMagic] = magic
	binary.BigEndian.PutUint32(header[atLastDelta:], uint32(b.count-1))
	binary.BigEndian.PutUint64(header[atFirstTime:], uint64(b.firstTime))
	binary.BigEndian.PutUint64(header[atMaxTime:], uint64(b.maxTime))
	binary.BigEndian.PutUint32(header[atCount:], uint32(b.count))
}

func (b *Builder) bodySize(r *Record, fields int) int {
	if b.count == 0 {
		return leastPrefix + fields
	}
	return 1 + varintSize(r.Timestamp-b.firstTime) + varintSize(int64(b.count)) + fields
}

// fieldsSize is the size of the key, the value and the headers.
func (r *Record) fieldsSize() int {
	size := fieldSize(len(r.Key)) + fieldSize(len(r.Value)) + varintSize(int64(len(r.Headers)))
	for _, h := range r.Headers {
		size += fieldSize(len(h.Key)) + fieldSize(len(h.Value))
	}
	return size
}

// fieldSize serves null as well: the lengths -1 and 0 both take one byte.
func fieldSize(length int) int { return varintSize(int64(length)) + length }

func varintSize(v int64) int {
	return int(uint32(bits.Len64(uint64(v<<1^v>>63)|1)+6) / 7)
}

func appendBytes(buf, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(buf, -1)
	}
	return append(binary.AppendVarint(buf, int64(len(field))), field...)
}
