package log

import (
	"math"
	"slices"
	"testing"

	"github.com/onceward/onceward/broker/internal/simdisk"
	"github.com/onceward/onceward/internal/record"
)

func TestEpochsOfDeletedRecordsAreForgotten(t *testing.T) {
	const epochs, start, firstKept = 200, 300, 150 - KeptEpochs
	fs := simdisk.NewMemory()
	reopen := func() *Log {
		l, err := Open(fs, "log", 1092)
		must(t, err)
		return l
	}
	l := reopen()
	for i := range int32(2 * epochs) {
		add(t, l, i/2, batch(record.NoStamp(), 1, 200, 0))
	}
	want := l.RecentEpochs(epochs - firstKept)
	must(t, l.DeleteBefore(start))
	origin, err := l.Origin()
	follower := New(simdisk.NewMemory(), "log", 0)
	must(t, err, follower.StartOver(origin))

	for name, l := range map[string]*Log{"at once": l, "after a restart": reopen(), "in a new copy": follower} {
		if got := l.RecentEpochs(math.MaxInt); len(got) < KeptEpochs || len(got) > len(want) || !slices.Equal(got, want[:len(got)]) {
			t.Errorf("%s, the table has %d epochs, from %v", name, len(got), got[0])
		}
		// Whoever was in a forgotten epoch has fallen behind, and has not diverged.
		for epoch, want := range map[int32]int64{0: 2 * firstKept, firstKept - 1: 2 * firstKept, firstKept: 2*firstKept + 2, start/2 - 1: start} {
			if found, end := l.EndOf(epoch); found != epoch || end != want {
				t.Errorf("%s, epoch %d ends as %d at %d, want %d", name, epoch, found, end, want)
			}
		}
	}
	if must(t, l.Truncate(start, false)); !slices.Equal(l.RecentEpochs(math.MaxInt), want[:KeptEpochs]) {
		t.Errorf("after a cut, the table is %v", l.RecentEpochs(math.MaxInt))
	}
}
