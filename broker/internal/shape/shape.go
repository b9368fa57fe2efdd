// Package shape counts the list elements in an encoded request without decoding
// it. kmsg allocates a list at its stated length, at up to a hundred times the
// bytes that state it, so the count has to come first.
package shape

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// maxText is Kafka's limit on a string, also in the versions that could encode a longer one.
const maxText = math.MaxInt16

var (
	errCutShort = errors.New("it is cut short")
	errLongText = fmt.Errorf("it has a string of more than %d bytes", maxText)
)

type kind int8

const (
	fixed kind = iota
	text
	blob
	list
	optional
	record
)

// field is a value on the wire.
type field struct {
	kind kind
	// size is that of a fixed field.
	size int
	// parts has a record's fields, or the one element of a list or an optional.
	parts []field
}

// Shape is the layout of one version of a request.
type Shape struct {
	flexible bool
	body     field
}

// Count returns how many list elements body has, or an error if that is over
// limit, or body is cut short or has too long a string. A null list counts as
// perNull. A tagged field counts with each of its bytes, as it may hold lists.
func (s *Shape) Count(body []byte, limit, perNull int) (int, error) {
	w := walker{rest: body, flexible: s.flexible, left: int64(limit), perNull: int64(perNull)}
	switch w.walk(&s.body); {
	case w.left < 0:
		return 0, fmt.Errorf("it names more than %d things", limit)
	case w.err != nil:
		return 0, w.err
	}
	return limit - int(w.left), nil
}

type walker struct {
	rest          []byte
	flexible      bool
	left, perNull int64
	err           error
}

func (w *walker) ok() bool { return w.err == nil && w.left >= 0 }

// fail ends the walk, and keeps the first cause.
func (w *walker) fail(cause error) { w.err, w.rest = cmp.Or(w.err, cause), nil }

func (w *walker) walk(f *field) {
	switch f.kind {
	case fixed:
		w.take(int64(f.size))
	case text:
		if n := w.length(2); n > maxText {
			w.fail(errLongText)
		} else {
			w.take(max(0, n))
		}
	case blob:
		w.take(max(0, w.length(4)))
	case list:
		n := w.length(4)
		if n < 0 {
			w.left -= w.perNull
		}
		for w.left -= max(0, n); n > 0 && w.ok(); n-- {
			w.walk(&f.parts[0])
		}
	case optional:
		if present := w.take(1); len(present) == 1 && int8(present[0]) != -1 {
			w.walk(&f.parts[0])
		}
	case record:
		for i := range f.parts {
			w.walk(&f.parts[i])
		}
		if w.flexible {
			w.tags()
		}
	}
}

func (w *walker) tags() {
	for n := w.uvarint(); n > 0 && w.ok(); n-- {
		w.uvarint()
		size := w.uvarint()
		w.take(size)
		w.left -= 1 + size
	}
}

// length is negative for null. width is that of a version that is not flexible.
func (w *walker) length(width int64) int64 {
	if w.flexible {
		return w.uvarint() - 1
	}
	switch b := w.take(width); len(b) {
	case 2:
		return int64(int16(binary.BigEndian.Uint16(b)))
	case 4:
		return int64(int32(binary.BigEndian.Uint32(b)))
	}
	return 0
}

func (w *walker) uvarint() int64 {
	v, n := binary.Uvarint(w.rest[:min(len(w.rest), binary.MaxVarintLen32)])
	if n <= 0 {
		w.fail(errCutShort)
		return 0
	}
	w.rest = w.rest[n:]
	return int64(v)
}

func (w *walker) take(n int64) (taken []byte) {
	if n > int64(len(w.rest)) {
		w.fail(errCutShort)
		return nil
	}
	taken, w.rest = w.rest[:n], w.rest[n:]
	return taken
}
