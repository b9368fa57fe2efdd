// Package spare keeps large buffers for another use, which saves clearing and collecting them.
package spare

import (
	"math/bits"
	"sync"
)

// Buffers hold from 2^leastBits to 2^mostBits bytes. Smaller ones are cheap, and larger ones rare.
const leastBits, mostBits = 14, 24

var pools [mostBits + 1]sync.Pool

// Get returns n bytes of any content.
func Get(n int) []byte {
	class := bits.Len(uint(n - 1))
	if class < leastBits || class > mostBits {
		return make([]byte, n)
	}
	if buf, ok := pools[class].Get().(*[]byte); ok {
		return (*buf)[:n]
	}
	return make([]byte, n, 1<<class)
}

// Put takes back a buffer that nothing refers to any more.
func Put(buf []byte) {
	if class := bits.Len(uint(cap(buf) - 1)); class >= leastBits && class <= mostBits && cap(buf) == 1<<class {
		pools[class].Put(&buf)
	}
}
