package record

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"

	"github.com/segmentio/kafka-go/compress"

	"github.com/onceward/onceward/internal/spare"
)

const (
	// headBytes is how far a Chain grows in one piece, which it keeps when it is cleared.
	headBytes = 8 << 10
	// pieceBytes is the size of a long Chain's pieces, unless a record needs more.
	pieceBytes = 64 << 10
)

// Chain writes one batch in pieces of spare memory. So it holds little more than
// its contents, and does not copy them as it grows. The zero value is empty.
type Chain struct {
	last    Builder  // its buf is the piece being written, and its count is of all
	earlier [][]byte // the first starts with the header
	size    int      // of earlier
	packed  Batch    // compressed by the first Seal, if that paid
}

// Count is the number of records added.
func (c *Chain) Count() int { return c.last.Count() }

// Size is the length of the batch so far, before compression.
func (c *Chain) Size() int { return max(c.size+len(c.last.buf), HeaderSize) }

// Add copies r into the batch. It must not follow Seal.
func (c *Chain) Add(r *Measured) {
	body := c.last.bodySize(&r.Record, r.fields)
	need := varintSize(int64(body)) + body
	if c.last.count == 0 {
		need += HeaderSize
	}
	if need > cap(c.last.buf)-len(c.last.buf) {
		c.grow(need)
	}
	c.last.put(&r.Record, body)
}

func (c *Chain) grow(need int) {
	roomFor := func(size int) []byte { return spare.Get(1 << bits.Len(uint(size-1)))[:0] }
	switch buf := c.last.buf; {
	case c.size+len(buf)+need <= headBytes:
		c.last.buf = append(roomFor(len(buf)+need), buf...)
	case len(buf) == 0:
		c.last.buf = roomFor(need)
	default:
		c.earlier, c.size = append(c.earlier, buf), c.size+len(buf)
		c.last.buf = roomFor(max(need, min(c.size, pieceBytes), 2*headBytes))
	}
}

// Filter is that of Builder, and gives up the memory that is left over. It must not follow Seal.
func (c *Chain) Filter(keep func(i int, key []byte) bool) {
	if len(c.earlier) > 0 {
		whole := c.last
		whole.buf = c.join()
		c.Clear()
		c.last = whole
	}
	c.last.Filter(keep)
	if buf := c.last.buf; len(buf) < cap(buf)/2 {
		c.last.buf = bytes.Clone(buf)
		spare.Put(buf)
	}
}

// join returns a copy of the batch in one piece of spare memory.
func (c *Chain) join() []byte {
	whole := spare.Get(c.Size())[:0]
	for _, piece := range c.earlier {
		whole = append(whole, piece...)
	}
	return append(whole, c.last.buf...)
}

// Seal appends to pieces the finished batch, compressed if that makes it smaller.
// They are the Chain's memory. It may be repeated with another stamp. At least one
// record must have been added.
func (c *Chain) Seal(pieces [][]byte, s Stamp, transactional bool, codec compress.Compression) [][]byte {
	first := len(pieces)
	pieces = append(append(pieces, c.earlier...), c.last.buf)
	c.last.describe(pieces[first], c.Size())
	if codec != compress.None && c.packed == nil {
		c.pack(codec)
	}
	if c.packed != nil {
		pieces = append(pieces[:first], c.packed)
	}
	head := Batch(pieces[first])
	if transactional {
		head[atAttributes+1] |= attrTransactional
	}
	head.Seal(s)
	sum := binary.BigEndian.Uint32(head[atCRC:])
	for _, piece := range pieces[first+1:] {
		sum = crc32.Update(sum, castagnoli, piece)
	}
	binary.BigEndian.PutUint32(head[atCRC:], sum)
	return pieces
}

func (c *Chain) pack(codec compress.Compression) {
	plain := Batch(c.last.buf)
	if len(c.earlier) > 0 {
		plain = c.join()
		defer spare.Put(plain)
	}
	// Codecs want room for their worst case, which is too much to hold on to.
	scratch := spare.Get(2 * max(len(plain), headBytes))
	defer spare.Put(scratch)
	if packed, err := plain.Pack(codec, scratch); err == nil && len(packed) < len(plain) {
		c.packed = spare.Get(len(packed))
		copy(c.packed, packed)
	}
}

// Clear empties the Chain and gives up its memory, but for a small first piece.
func (c *Chain) Clear() {
	var kept []byte
	release := func(piece []byte) {
		if cap(piece) <= headBytes {
			kept = piece[:0]
		} else {
			spare.Put(piece)
		}
	}
	for _, piece := range c.earlier {
		release(piece)
	}
	release(c.last.buf)
	spare.Put(c.packed)
	clear(c.earlier)
	*c = Chain{last: Builder{buf: kept}, earlier: c.earlier[:0]}
}
