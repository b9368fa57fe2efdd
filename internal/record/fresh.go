package record

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/segmentio/kafka-go/compress"
)

// NoTimestamp is the time of a record that has none.
const NoTimestamp = -1

// Survey is what a broker needs to know of a producer's records.
type Survey struct {
	// Earliest is the least timestamp but for NoTimestamp, or MaxInt64.
	Earliest int64
	// Keyless means that a record has no key.
	Keyless bool
}

// Codec is how the records are compressed.
func (b Batch) Codec() compress.Compression { return compress.Compression(b.attributes() & attrCodec) }

// Unpack returns the batch's records, decompressed. It fails with ErrTooLarge if
// they are compressed and longer than limit, which is ModestSize or MaxDecompressed.
func (b Batch) Unpack(limit int) ([]byte, error) { return decompress(b.Codec(), b[HeaderSize:], limit) }

// CheckRecords verifies that b, whose records Unpack has given, is what a producer
// may send: whole records that every consumer can read, at consecutive offsets.
// It corrects the latest timestamp in the header, which some clients leave unset.
func (b Batch) CheckRecords(records []byte) (Survey, error) {
	s := Survey{Earliest: math.MaxInt64}
	if int64(b.Count()) != b.Span() {
		return s, fmt.Errorf("%w: %d records over %d offsets", ErrCorrupt, b.Count(), b.Span())
	}
	var r Reader
	r.ResetUnpacked(b, records)
	var rec Record
	latest := int64(math.MinInt64)
	for want := b.BaseOffset(); r.next(&rec, false); want++ {
		if rec.Offset != want {
			return s, fmt.Errorf("%w: record offsets are not consecutive", ErrCorrupt)
		}
		if latest = max(latest, rec.Timestamp); rec.Timestamp != NoTimestamp {
			s.Earliest = min(s.Earliest, rec.Timestamp)
		}
		s.Keyless = s.Keyless || rec.Key == nil
	}
	if r.err == nil && latest != b.MaxTimestamp() {
		binary.BigEndian.PutUint64(b[atMaxTime:], uint64(latest))
		b.Seal(b.Stamp())
	}
	return s, r.err
}

// CheckFresh is Unpack and CheckRecords.
func (b Batch) CheckFresh() error {
	records, err := b.Unpack(MaxDecompressed)
	if err == nil {
		_, err = b.CheckRecords(records)
	}
	return err
}

// Repack returns a sealed copy of b, whose records Unpack has given, under another codec.
func (b Batch) Repack(records []byte, codec compress.Compression) (Batch, error) {
	out, err := b.pack(records, codec, nil)
	if err == nil {
		out.Seal(b.Stamp())
	}
	return out, err
}

// HasAppendTime reports whether a broker's clock has replaced the records' own times.
func (b Batch) HasAppendTime() bool { return b.attributes()&attrLogAppendTime != 0 }

// SetAppendTime gives all records the broker's time.
func (b Batch) SetAppendTime(timestamp int64) {
	b[atAttributes+1] |= attrLogAppendTime
	binary.BigEndian.PutUint64(b[atMaxTime:], uint64(timestamp))
	b.Seal(b.Stamp())
}

// ClearAppendTime gives the records their own times back.
func (b Batch) ClearAppendTime() {
	b[atAttributes+1] &^= attrLogAppendTime
	b.Seal(b.Stamp())
}
