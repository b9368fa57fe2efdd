package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// trustedSize is how much memory a frame's length alone can claim. Beyond it,
// memory grows with the bytes that really arrive.
const trustedSize = 4 << 20

// ErrMalformed means that the other side does not speak Kafka's protocol.
var ErrMalformed = errors.New("malformed Kafka frame")

// ReadFrame reads one length-prefixed frame of at most limit bytes, into buf
// if it fits. Its error is io.EOF only if r ends between frames.
func ReadFrame(r io.Reader, buf []byte, limit int) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	stated := int64(binary.BigEndian.Uint32(prefix[:]))
	if stated > int64(limit) {
		return nil, fmt.Errorf("%w: %d bytes exceed the limit of %d", ErrMalformed, stated, limit)
	}
	buf = buf[:0]
	for size := int(stated); len(buf) < size; {
		have := len(buf)
		step := min(size-have, max(trustedSize, have))
		buf = slices.Grow(buf, step)[:have+step]
		if _, err := io.ReadFull(r, buf[have:]); errors.Is(err, io.EOF) {
			return nil, io.ErrUnexpectedEOF
		} else if err != nil {
			return nil, err
		}
	}
	return buf, nil
}

// SkipTags returns what follows the tagged fields that end a flexible header.
func SkipTags(buf []byte) ([]byte, error) {
	next := func() (uint64, bool) {
		v, n := binary.Uvarint(buf)
		buf = buf[max(n, 0):]
		return v, n > 0
	}
	count, ok := next()
	for ; ok && count > 0; count-- {
		_, hasTag := next()
		size, hasSize := next()
		if ok = hasTag && hasSize && size <= uint64(len(buf)); ok {
			buf = buf[size:]
		}
	}
	if !ok {
		return nil, fmt.Errorf("%w: bad tagged fields in the header", ErrMalformed)
	}
	return buf, nil
}
