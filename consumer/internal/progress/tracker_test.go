package progress

import (
	"encoding/base64"
	"encoding/binary"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

var none = Checkpoint{Offset: -1, Epoch: -1}

// read adds offsets from start up to end, and returns the tickets of the fresh ones.
func read(t *Tracker, start, end int64, epoch int32) map[int64]Ticket {
	fresh := map[int64]Ticket{}
	for offset := start; offset < end; offset++ {
		if ticket, ok := t.Add(offset, epoch, 10); ok {
			fresh[offset] = ticket
		}
	}
	return fresh
}

func TestOffsetCoversTheFinishedPrefix(t *testing.T) {
	tracker := New(none)
	tickets := read(tracker, 5, 9, 2)
	tracker.Pass(12, 3)
	for _, step := range []struct {
		finish, offset int64
		epoch          int32
		bytes          int
		news           bool
	}{{7, 5, -1, 40, true}, {5, 6, 2, 30, true}, {5, 6, 2, 30, false}, {7, 6, 2, 30, false}, {6, 8, 2, 10, true}, {8, 12, 3, 0, true}} {
		news := tracker.Finish(tickets[step.finish])
		_, bytes := tracker.Window()
		if c := tracker.Checkpoint(); c.Offset != step.offset || c.Epoch != step.epoch || bytes != step.bytes || news != step.news {
			t.Fatalf("%+v: got %+v, %d bytes, news %v", step, c, bytes, news)
		}
	}
}

func TestMarksAreTrustedOnlyWhereTheyWereMade(t *testing.T) {
	tracker := New(none)
	for offset, ticket := range read(tracker, 0, 6, 4) {
		if offset != 1 && offset != 3 {
			tracker.Finish(ticket)
		}
	}
	made := tracker.Checkpoint()
	for name, c := range map[string]struct {
		from  Checkpoint
		epoch int32
		want  []int64
	}{
		"as stored":                 {made, 4, []int64{1, 3}},
		"the offset was moved":      {Checkpoint{Offset: 2, Metadata: made.Metadata}, 4, []int64{2, 3, 4, 5}},
		"the log was written again": {made, 5, []int64{1, 2, 3, 4, 5}},
		"cut short":                 {Checkpoint{Offset: 1, Metadata: made.Metadata[:len(made.Metadata)-2]}, 4, []int64{1, 2, 3, 4, 5}},
		"another client's":          {Checkpoint{Offset: 1, Metadata: "AQAAAYzZ"}, 4, []int64{1, 2, 3, 4, 5}},
	} {
		if got := slices.Sorted(maps.Keys(read(New(c.from), c.from.Offset, 6, c.epoch))); !slices.Equal(got, c.want) {
			t.Errorf("%s: fresh offsets are %v, want %v", name, got, c.want)
		}
	}
}

func TestMarksThatDoNotFitAreLeftOut(t *testing.T) {
	tracker := New(none)
	for offset, ticket := range read(tracker, 0, 10_000, 0) {
		if offset%2 == 1 {
			tracker.Finish(ticket)
		}
	}
	c := tracker.Checkpoint()
	if len(c.Metadata) > 4096 {
		t.Errorf("%d bytes of metadata", len(c.Metadata))
	}
	fresh := read(New(c), 0, 10_000, 0)
	for offset := range int64(10_000) {
		if _, got := fresh[offset]; got != (offset%2 == 0 || offset >= 2*maxSpans) {
			t.Fatalf("offset %d: fresh is %v", offset, got)
		}
	}
}

func TestAnyMetadataLeavesTheOffsetWithinWhatWasRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		body := rapid.SliceOf(rapid.Byte()).Draw(t, "body")
		sealed := binary.BigEndian.AppendUint32(body, checksum(body, 7))
		tracker := New(Checkpoint{Offset: 7, Metadata: marksPrefix + base64.RawStdEncoding.EncodeToString(sealed)})
		for _, ticket := range read(tracker, 7, 20, 0) {
			tracker.Finish(ticket)
		}
		if got := tracker.Checkpoint().Offset; got != 20 {
			t.Fatalf("offset %d, want 20", got)
		}
	})
}

// One owner after another reads a log with holes, and hands over a checkpoint.
func TestEachMessageIsFreshUntilItIsFinished(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type slot struct {
			epoch             int32
			message, finished bool
		}
		var log []slot
		var epoch int32
		for _, kind := range rapid.SliceOfN(rapid.IntRange(0, 9), 20, 80).Draw(t, "log") {
			epoch += int32(kind / 9)
			log = append(log, slot{epoch: epoch, message: kind < 7})
		}
		tracker, next, open := New(none), int64(0), map[int64]Ticket{}
		t.Repeat(map[string]func(*rapid.T){
			"read": func(t *rapid.T) {
				for end := min(next+rapid.Int64Range(1, 10).Draw(t, "count"), int64(len(log))); next < end; next++ {
					if s := log[next]; s.message {
						ticket, fresh := tracker.Add(next, s.epoch, 1)
						if fresh == s.finished {
							t.Fatalf("offset %d: fresh is %v", next, fresh)
						}
						if fresh {
							open[next] = ticket
						}
					} else if rapid.Bool().Draw(t, "pass") {
						tracker.Pass(next+1, s.epoch)
					}
				}
			},
			"finish": func(t *rapid.T) {
				for _, offset := range slices.Sorted(maps.Keys(open)) {
					if version := tracker.Version(); rapid.Bool().Draw(t, "finish") {
						if !tracker.Finish(open[offset]) || tracker.Version() <= version {
							t.Fatalf("finishing offset %d was no news", offset)
						}
						log[offset].finished = true
						delete(open, offset)
					}
				}
			},
			"hand over": func(*rapid.T) {
				c := tracker.Checkpoint()
				tracker, next, open = New(c), max(c.Offset, 0), map[int64]Ticket{}
			},
			"": func(t *rapid.T) {
				offset := max(tracker.Offset(), 0)
				if offset > next || slices.ContainsFunc(log[:offset], func(s slot) bool { return s.message && !s.finished }) {
					t.Fatalf("offset %d passes what is unfinished or unread", offset)
				}
				oldest, end := int64(-1), next
				if len(open) > 0 {
					oldest = slices.Min(slices.Collect(maps.Keys(open)))
					end = oldest
				}
				if tracker.Oldest() != oldest || slices.ContainsFunc(log[offset:end], func(s slot) bool { return s.message }) {
					t.Fatalf("offset %d and oldest %d, but the oldest unfinished is %d", offset, tracker.Oldest(), oldest)
				}
			},
		})
	})
}

func TestCheckpointAfterForetellsTheCheckpoint(t *testing.T) {
	tracker := New(none)
	tracker.Identify([16]byte{1})
	tickets := read(tracker, 0, 3, 1)
	tracker.Pass(5, 2)
	maps.Copy(tickets, read(tracker, 5, 8, 2))
	tracker.Finish(tickets[6])
	for _, offset := range []int64{0, 1, 2, 5, 7} {
		foretold := tracker.CheckpointAfter(tickets[offset])
		if tracker.Finish(tickets[offset]); foretold != tracker.Checkpoint() {
			t.Errorf("after offset %d: foretold %+v, and got %+v", offset, foretold, tracker.Checkpoint())
		}
	}
}

func TestEpochZeroIsBelievedOnlyInOurOwnCommits(t *testing.T) {
	ours := New(none)
	ours.Identify([16]byte{1})
	ours.Pass(5, 0)
	if _, epoch, topic := New(ours.Checkpoint()).Position(); epoch != 0 || topic != [16]byte{1} {
		t.Errorf("our commit was read as epoch %d of topic %x", epoch, topic)
	}
	for committed, want := range map[int32]int32{0: -1, 3: 3} {
		if _, epoch, _ := New(Checkpoint{Offset: 5, Epoch: committed}).Position(); epoch != want {
			t.Errorf("another client's epoch %d was read as %d", committed, epoch)
		}
	}
}
