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
	rest  []byte
	left  int
	err   error

	slab []kafka.Header
	keys [4]string // header names by position, which mostly repeat from record to record
}

// Reset starts on b, whose CRC the caller has verified.
func (r *Reader) Reset(b Batch) {
	r.batch, r.left = b, b.Count()
	r.rest, r.err = b.Unpack(MaxDecompressed)
}

// Err reports why Next stopped, or nil if the batch was read to its end.
func (r *Reader) Err() error { return r.err }

// Next reads the next record into rec and reports whether there was one.
func (r *Reader) Next(rec *Record) bool { return r.next(rec, true) }

func (r *Reader) next(rec *Record, keepHeaders bool) bool {
	if r.err != nil {
		return false
	}
	if r.left <= 0 {
		if len(r.rest) > 0 {
			r.err = fmt.Errorf("%w: %d bytes follow the last record", ErrCorrupt, len(r.rest))
		}
		return false
	}
	outer := cursor{buf: r.rest}
	body := outer.bytes()
	if len(body) == 0 {
		return r.malformed()
	}
	c := cursor{buf: body[1:]}
	rec.Timestamp = r.batch.int64(atFirstTime) + c.varint()
	if r.batch.attributes()&attrLogAppendTime != 0 {
		rec.Timestamp = r.batch.MaxTimestamp()
	}
	delta := c.varint()
	rec.Offset = r.batch.BaseOffset() + delta
	rec.Key = c.bytes()
	rec.Value = c.bytes()
	rec.Headers = r.headers(&c, keepHeaders)
	if c.bad || len(c.buf) > 0 || delta < 0 || delta >= r.batch.Span() {
		return r.malformed()
	}
	r.rest = outer.buf
	r.left--
	return true
}

func (r *Reader) malformed() bool {
	r.err = fmt.Errorf("%w: record %d of %d is malformed", ErrCorrupt, r.batch.Count()-r.left+1, r.batch.Count())
	return false
}

func (r *Reader) headers(c *cursor, keep bool) []kafka.Header {
	count := c.varint()
	if count < 0 || count > int64(len(c.buf)/2) {
		c.bad = true
		return nil
	}
	var headers []kafka.Header
	if keep && count > 0 {
		if int64(len(r.slab)) < count {
			r.slab = make([]kafka.Header, max(count, headerSlab))
		}
		headers, r.slab = r.slab[:count:count], r.slab[count:]
	}
	for i := range int(count) {
		key, value := c.bytes(), c.bytes()
		if key == nil {
			c.bad = true
			return nil
		}
		if keep {
			name := &r.keys[i%len(r.keys)]
			if *name != string(key) {
				*name = string(key)
			}
			headers[i] = kafka.Header{Key: *name, Value: value}
		}
	}
	return headers
}

// cursor reads varint-framed fields and remembers whether any was out of bounds.
type cursor struct {
	buf []byte
	bad bool
}

func (c *cursor) varint() int64 {
	v, n := binary.Varint(c.buf)
	if n <= 0 {
		c.bad = true
		return 0
	}
	c.buf = c.buf[n:]
	return v
}

func (c *cursor) bytes() []byte {
	n := c.varint()
	if n < -1 || n > int64(len(c.buf)) {
		c.bad = true
	}
	if c.bad || n < 0 {
		return nil
	}
	field := c.buf[:n:n]
	c.buf = c.buf[n:]
	return field
}
