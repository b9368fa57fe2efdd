package spare

import (
	"runtime"
	"testing"
	"weak"
)

func TestBufferHasTheLengthAskedForWhateverWasPutBack(t *testing.T) {
	sizes := []int{0, 1, 1<<leastBits - 1, 1 << leastBits, 1<<leastBits + 1, 100_000, 300_000, 1 << 20, 1 << mostBits, 1<<mostBits + 1}
	for _, n := range sizes {
		Put(make([]byte, n))
		Put(Get(n))
	}
	for _, n := range sizes {
		a, b := Get(n), Get(n)
		if len(a) != n || cap(a) > slack*n {
			t.Errorf("Get(%d) has length %d and capacity %d", n, len(a), cap(a))
		}
		if n > 0 && &a[0] == &b[0] {
			t.Errorf("Get(%d) gave one buffer twice", n)
		}
	}
}

func TestLargeBufferServesASmallerNeedAndIsDroppedOnceUnused(t *testing.T) {
	shelf.Lock()
	shelf.buffers = nil
	shelf.Unlock()
	buf := Get(1 << 20)
	first := weak.Make(&buf[0])
	Put(buf)
	if buf = Get(300_000); &buf[0] != first.Value() {
		t.Error("a new buffer was made beside a spare one")
	}
	for Put(buf); first.Value() != nil; {
		runtime.GC()
	}
}
