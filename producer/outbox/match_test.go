package outbox

import (
	"strings"
	"testing"
)

func stampsFrom(first, last int64) (stamps []stamp) {
	for seq := last; seq >= first; seq-- {
		stamps = append(stamps, stamp{seq, 7 + seq%2})
	}
	return stamps
}

func TestRangesSpanNoGapAndEndBeforeARowOfOurOwn(t *testing.T) {
	stamps := append(append(stampsFrom(42, 100), stampsFrom(1, 40)...), stampsFrom(102, 103)...)
	const want = "(seq BETWEEN 42 AND 99 OR seq BETWEEN 1 AND 39 OR (seq IN (40,100,102,103))) AND (enqueued_at IN (7,8))"
	if got := exactly(stamps, maxRanges); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
	if got := exactly(stamps, 1); strings.Count(got, "BETWEEN") != 1 || !strings.Contains(got, "IN (1,2,3,") {
		t.Errorf("with one range: %s", got)
	}
}

func TestLongListIsCut(t *testing.T) {
	if got := exactly(stampsFrom(1, listItems+1), 0); !strings.Contains(got, ",900) OR seq IN (901))") {
		t.Errorf("got %s", got)
	}
}
