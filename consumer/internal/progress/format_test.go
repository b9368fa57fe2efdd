package progress

import (
	"maps"
	"slices"
	"testing"
)

func TestMarksKeepTheirStoredForm(t *testing.T) {
	// The topic's id, epoch 4, one offset unmarked and two marked, one unmarked and 300 marked, the checksum.
	stored := Checkpoint{Offset: 5, Epoch: 4, Metadata: "onceward1:AQIDBAUGBwgJCgsMDQ4PEAgBAgGsAuVklU8"}
	id := [16]byte{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}
	unfinished := []int64{5, 8, 309}

	writer := New(none)
	writer.Identify(id)
	for offset, ticket := range read(writer, 4, 310, 4) {
		if !slices.Contains(unfinished, offset) {
			writer.Finish(ticket)
		}
	}
	if got := writer.Checkpoint(); got != stored {
		t.Errorf("stored as %+v, want %+v", got, stored)
	}

	reader := New(stored)
	fresh := slices.Sorted(maps.Keys(read(reader, 5, 310, 4)))
	if _, _, topic := reader.Position(); topic != id || !slices.Equal(fresh, unfinished) {
		t.Errorf("read as topic %x, with %v unfinished", topic, fresh)
	}
}
