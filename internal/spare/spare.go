// Package spare keeps large buffers for another use, which saves clearing and collecting them.
package spare

import (
	"math/bits"
	"runtime"
	"slices"
	"sync"
)

// Buffers hold from 2^leastBits to 2^mostBits bytes. Smaller ones are cheap, and larger ones rare.
const leastBits, modestBits, mostBits = 14, 17, 24

const (
	// slack is how many times larger than asked for a large buffer may be.
	slack = 4
	// maxShelved is the most large buffers that wait for a use.
	maxShelved = 64
)

var pools [modestBits + 1]sync.Pool

// shelf has the large buffers, the smallest first. Pools would keep some of each size for each processor.
var shelf struct {
	sync.Mutex
	buffers []shelved
	// aging is set while a collection is awaited.
	aging bool
}

type shelved struct {
	buf []byte
	// stale means that it has lain there during a collection.
	stale bool
}

// Get returns n bytes of any content.
func Get(n int) []byte {
	class := bits.Len(uint(n - 1))
	switch {
	case class < leastBits || class > mostBits:
		return make([]byte, n)
	case class > modestBits:
		if buf := take(n); buf != nil {
			return buf[:n]
		}
	default:
		if buf, ok := pools[class].Get().(*[]byte); ok {
			return (*buf)[:n]
		}
	}
	return make([]byte, n, 1<<class)
}

// Put takes back a buffer that nothing refers to any more.
func Put(buf []byte) {
	switch class := bits.Len(uint(cap(buf) - 1)); {
	case class < leastBits || class > mostBits || cap(buf) != 1<<class:
	case class > modestBits:
		shelve(buf)
	default:
		pools[class].Put(new(buf))
	}
}

func firstFit(n int) int {
	i, _ := slices.BinarySearchFunc(shelf.buffers, n, func(s shelved, n int) int { return cap(s.buf) - n })
	return i
}

// take returns the smallest that fits, or nil.
func take(n int) (buf []byte) {
	shelf.Lock()
	defer shelf.Unlock()
	switch i := firstFit(n); {
	case i < len(shelf.buffers) && cap(shelf.buffers[i].buf) <= slack*n:
		buf = shelf.buffers[i].buf
		shelf.buffers = slices.Delete(shelf.buffers, i, i+1)
	case i > 0: // The new one takes the place of a smaller, so that there are no more than are used at once.
		shelf.buffers = slices.Delete(shelf.buffers, i-1, i)
	}
	return buf
}

func shelve(buf []byte) {
	shelf.Lock()
	defer shelf.Unlock()
	if len(shelf.buffers) < maxShelved {
		shelf.buffers = slices.Insert(shelf.buffers, firstFit(cap(buf)), shelved{buf: buf})
	}
	if !shelf.aging {
		ageAtNextCollection()
	}
}

// ageAtNextCollection drops a buffer after two collections without a use, as a pool does.
func ageAtNextCollection() {
	shelf.aging = true
	runtime.AddCleanup(new(*byte), func(struct{}) {
		shelf.Lock()
		defer shelf.Unlock()
		shelf.buffers = slices.DeleteFunc(shelf.buffers, func(s shelved) bool { return s.stale })
		for i := range shelf.buffers {
			shelf.buffers[i].stale = true
		}
		if shelf.aging = false; len(shelf.buffers) > 0 {
			ageAtNextCollection()
		}
	}, struct{}{})
}
