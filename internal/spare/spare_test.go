package spare

import "testing"

func TestBufferHasTheLengthAskedForWhateverWasPutBack(t *testing.T) {
	sizes := []int{0, 1, 1<<leastBits - 1, 1 << leastBits, 1<<leastBits + 1, 100_000, 1 << mostBits, 1<<mostBits + 1}
	for _, n := range sizes {
		Put(make([]byte, n))
		Put(Get(n))
	}
	for _, n := range sizes {
		a, b := Get(n), Get(n)
		if len(a) != n || cap(a) > 2*n {
			t.Errorf("Get(%d) has length %d and capacity %d", n, len(a), cap(a))
		}
		if n > 0 && &a[0] == &b[0] {
			t.Errorf("Get(%d) gave one buffer twice", n)
		}
	}
}
