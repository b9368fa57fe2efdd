package outbox

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

const (
	lowHalf  buckets = 1<<32 - 1
	highHalf         = allBuckets &^ lowHalf
)

func TestDivide(t *testing.T) {
	const now, length, fresh, live = 1000, 300, 1300, 1250
	busy := wish{relay: "me", busy: true}
	for name, c := range map[string]struct {
		leases []lease
		wish   wish
		next   []lease
		usable buckets
	}{
		"an idle relay writes nothing": {nil, wish{relay: "me"}, nil, 0},
		"a lone relay takes all":       {nil, busy, []lease{{"me", allBuckets, fresh, length, false, false}}, allBuckets},
		"a young lease is not renewed": {[]lease{{"me", allBuckets, live, length, false, false}}, busy, nil, allBuckets},
		"an old one is":                {[]lease{{"me", allBuckets, now + 200, length, false, false}}, busy, []lease{{"me", allBuckets, fresh, length, false, false}}, allBuckets},
		"an ended lease is taken":      {[]lease{{"dead", allBuckets, now, length, false, false}}, busy, []lease{{"me", allBuckets, fresh, length, false, false}}, allBuckets},
		"so is one from before the clock went back": {
			[]lease{{"dead", allBuckets, now + 3*length, length, false, false}}, busy, []lease{{"me", allBuckets, fresh, length, false, false}}, allBuckets,
		},
		"and our own is then renewed": {
			[]lease{{"me", allBuckets, now + 3*length, length, false, false}}, busy, []lease{{"me", allBuckets, fresh, length, false, false}}, allBuckets,
		},
		"but a longer lease is respected": {
			[]lease{{"other", allBuckets, now + 9*length, 10 * length, false, false}, {"me", 0, live, length, false, false}}, busy, nil, 0,
		},
		"a newcomer only asks": {
			[]lease{{"other", allBuckets, live, length, false, false}}, busy,
			[]lease{{"other", allBuckets, live, length, false, false}, {"me", 0, fresh, length, false, false}}, 0,
		},
		"half is given up": {
			[]lease{{"me", allBuckets, live, length, false, false}, {"other", 0, live, length, false, false}}, busy,
			[]lease{{"me", lowHalf, fresh, length, false, false}, {"other", 0, live, length, false, false}}, lowHalf,
		},
		"but not while it is being sent": {
			[]lease{{"me", allBuckets, live, length, false, false}, {"other", 0, live, length, false, false}},
			wish{relay: "me", busy: true, sending: allBuckets}, nil, lowHalf,
		},
		"a stalled relay gives way": {
			[]lease{{"me", lowHalf, live, length, false, false}, {"other", highHalf, live, length, false, false}},
			wish{relay: "me", busy: true, stalled: true}, []lease{{"other", highHalf, live, length, false, false}}, 0,
		},
		"but not to one that is leaving": {
			[]lease{{"me", lowHalf, live, length, false, false}, {"other", highHalf, live, length, true, false}},
			wish{relay: "me", busy: true, stalled: true},
			[]lease{{"me", lowHalf, fresh, length, false, true}, {"other", highHalf, live, length, true, false}}, lowHalf,
		},
		"and it tries again once the other has stalled too": {
			[]lease{{"other", lowHalf, live, length, false, true}}, wish{relay: "me", busy: true, stalled: true},
			[]lease{{"other", lowHalf, live, length, false, true}, {"me", highHalf, fresh, length, false, true}}, highHalf,
		},
		"the last to leave empties the table": {[]lease{{"me", allBuckets, live, length, false, false}}, wish{relay: "me"}, []lease{}, 0},
	} {
		next, mine := divide(c.leases, c.wish, now, length)
		if diff := cmp.Diff(c.next, next); diff != "" || mine.usable != c.usable {
			t.Errorf("%s: may use %x, want %x; leases (-want +got):\n%s", name, mine.usable, c.usable, diff)
		}
	}
}

func TestNoBucketIsLeasedTwiceAndSharesBecomeEven(t *testing.T) {
	const length = 300
	rapid.Check(t, func(t *rapid.T) {
		var leases []lease
		now, shares := int64(1), make([]share, rapid.IntRange(1, bucketCount+3).Draw(t, "relays"))
		step := func(relay int, w wish) (taken buckets) {
			w.relay = fmt.Sprint(relay)
			next, mine := divide(leases, w, now, length)
			if shares[relay] = mine; next != nil {
				leases = next
			}
			for _, s := range shares {
				if s.expires > now {
					if taken&s.usable != 0 {
						t.Fatalf("two relays may use buckets %x", taken&s.usable)
					}
					taken |= s.usable
				}
			}
			return taken
		}
		for range rapid.IntRange(0, 100).Draw(t, "steps") {
			now += rapid.Int64Range(0, length/2).Draw(t, "wait")
			step(rapid.IntRange(0, len(shares)-1).Draw(t, "relay"), wish{
				busy: rapid.Bool().Draw(t, "busy"), stalled: rapid.Bool().Draw(t, "stalled"), sending: buckets(rapid.Uint64().Draw(t, "sending")),
			})
		}

		var taken buckets
		for i := range 3 * len(shares) {
			taken = step(i%len(shares), wish{busy: true})
		}
		for relay, s := range shares {
			if n := s.usable.count(); taken != allBuckets || n < bucketCount/len(shares) || n > (bucketCount+len(shares)-1)/len(shares) {
				t.Fatalf("relay %d has %d buckets, and all together have %x", relay, n, taken)
			}
		}
	})
}
