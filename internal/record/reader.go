package record

import (
	"encoding/binary"
	"fmt"

	"github.com/segmentio/kafka-go"
)

// headerSlab is how many headers a Reader allocates at a time.
const headerSlab = 128

// Reader walks the records of one batch after another. The records point into
// the batch, or into its decompressed copy, and stay valid after Reset.
type Reader struct {
	batch Batch
	// records is never cut, because storing a pointer is dear while the collector runs.
	records  []byte
	at, left int
	err      error

	baseOffset, span, firstTime int64
	appendTime                  bool

	slab []kafka.Header
	used int       // of slab
	keys [4]string // header names by position, which mostly repeat from record to record
}

// Reset starts on b, whose CRC the caller has verified.
func (r *Reader) Reset(b Batch) {
	records, err := b.Unpack(MaxDecompressed)
	r.ResetUnpacked(b, records)
	r.err = err
}

// ResetUnpacked is Reset for a batch whose records Unpack has given.
func (r *Reader) ResetUnpacked(b Batch, records []byte) {
	r.batch, r.records, r.at, r.left, r.err = b, records, 0, b.Count(), nil
	r.baseOffset, r.span, r.firstTime = b.BaseOffset(), b.Span(), b.int64(atFirstTime)
	if r.appendTime = b.HasAppendTime(); r.appendTime {
		r.firstTime = b.MaxTimestamp()
	}
}

// Release makes r keep no batch alive. It has no records until the next Reset.
func (r *Reader) Release() { *r = Reader{keys: r.keys} }

// Err reports why Next stopped, or nil if the batch was read to its end.
func (r *Reader) Err() error { return r.err }

// Next reads the next record into rec and reports whether there was one.
func (r *Reader) Next(rec *Record) bool { return r.next(rec, true) }

func (r *Reader) next(rec *Record, keepHeaders bool) bool {
	if r.err != nil {
		return false
	}
	if r.left <= 0 {
		if r.at < len(r.records) {
			r.err = fmt.Errorf("%w: %d bytes follow the last record", ErrCorrupt, len(r.records)-r.at)
		}
		return false
	}
	size, at := varint(r.records, r.at)
	if size <= 0 || size > int64(len(r.records)-at) {
		return r.malformed()
	}
	buf := r.records[:at+int(size)]
	late, at := varint(buf, at+1) // after the attributes
	if r.appendTime {
		late = 0
	}
	delta, at := varint(buf, at)
	rec.Timestamp, rec.Offset = r.firstTime+late, r.baseOffset+delta
	rec.Key, at = field(buf, at)
	rec.Value, at = field(buf, at)
	count, at := varint(buf, at)
	if rec.Headers = nil; count != 0 {
		rec.Headers, at = r.headers(buf, at, count, keepHeaders)
	}
	if at != len(buf) || delta < 0 || delta >= r.span {
		return r.malformed()
	}
	r.at = at
	r.left--
	return true
}

func (r *Reader) malformed() bool {
	r.err = fmt.Errorf("%w: record %d of %d is malformed", ErrCorrupt, r.batch.Count()-r.left+1, r.batch.Count())
	return false
}

func (r *Reader) headers(buf []byte, at int, count int64, keep bool) (headers []kafka.Header, end int) {
	if count < 0 || count > int64(len(buf)-at)/2 {
		return nil, beyond(buf)
	}
	n := int(count)
	if keep {
		if len(r.slab)-r.used < n {
			r.slab, r.used = make([]kafka.Header, max(n, min(n*min(r.left, headerSlab), headerSlab))), 0
		}
		headers = r.slab[r.used : r.used+n : r.used+n]
		r.used += n
	}
	for i := range n {
		var key, value []byte
		if key, at = field(buf, at); key == nil {
			return nil, beyond(buf)
		}
		if value, at = field(buf, at); keep {
			name := &r.keys[i%len(r.keys)]
			if *name != string(key) {
				*name = string(key)
			}
			headers[i] = kafka.Header{Key: *name, Value: value}
		}
	}
	return headers, at
}

// beyond is where a failed read ends. Any read from there fails in turn.
func beyond(buf []byte) int { return len(buf) + 1 }

// varint reads the number at buf[at:]. Nearly all in a record have one or two bytes.
func varint(buf []byte, at int) (v int64, end int) {
	if at >= len(buf) {
		return 0, beyond(buf)
	}
	u := int64(buf[at])
	if u < 0x80 {
		return u>>1 ^ -(u & 1), at + 1
	}
	if at+1 < len(buf) && buf[at+1] < 0x80 {
		u = u&0x7f | int64(buf[at+1])<<7
		return u>>1 ^ -(u & 1), at + 2
	}
	v, n := binary.Varint(buf[at:])
	if n <= 0 {
		return 0, beyond(buf)
	}
	return v, at + n
}

// field reads the bytes that follow their length at buf[at:]. A length of -1 gives nil.
func field(buf []byte, at int) (value []byte, end int) {
	n, at := varint(buf, at)
	if n == -1 {
		return nil, at
	}
	if n < 0 || n > int64(len(buf)-at) {
		return nil, beyond(buf)
	}
	end = at + int(n)
	return buf[at:end:end], end
}
