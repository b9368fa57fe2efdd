package record

import (
	"slices"
	"testing"
)

func TestDamagedLengthIsToldFromATornWrite(t *testing.T) {
	var b Builder
	b.Add(&Record{Value: []byte("order")})
	batch := b.Finish(NoStamp())
	for size := range batch {
		if EndsEarly(batch[:size]) {
			t.Errorf("%d of its %d bytes pass for the batch", size, len(batch))
		}
	}
	batch[atLength+2] ^= 0xff
	if !EndsEarly(batch) || !EndsEarly(slices.Concat(batch, batch)) {
		t.Error("a whole batch passes for a torn one")
	}
}
