package log

import "testing"

func TestAFullSegmentGivesUpTheRoomOfItsDenseMarks(t *testing.T) {
	s := newSegment(0)
	for i := range int64(denseMarks) {
		s.Marks = append(s.Marks, mark{Offset: i, Position: i})
	}
	if _, err := summarise(s, denseMarks, new(history)); err != nil || cap(s.Marks) >= denseMarks {
		t.Errorf("%d marks keep room for %d: %v", len(s.Marks), cap(s.Marks), err)
	}
}
