package outbox

import (
	"math"
	"math/bits"
	"slices"
)

// bucketCount is part of the tables' format: a row's bucket is its key_hash modulo this.
const bucketCount = 64

// buckets is a set of them, a bit for each.
type buckets uint64

const allBuckets buckets = math.MaxUint64

func (b buckets) count() int { return bits.OnesCount64(uint64(b)) }

// has reports whether the key's bucket is in b.
func (b buckets) has(keyHash int64) bool { return b>>(uint64(keyHash)%bucketCount)&1 != 0 }

// lowest returns at most n of b.
func (b buckets) lowest(n int) buckets {
	rest := b
	for range n {
		rest &= rest - 1
	}
	return b &^ rest
}

func (b buckets) numbers() []int64 {
	numbers := make([]int64, 0, b.count())
	for ; b != 0; b &= b - 1 {
		numbers = append(numbers, int64(bits.TrailingZeros64(uint64(b))))
	}
	return numbers
}

// lease is one relay's entry in the table of leases.
type lease struct {
	Relay   string  `json:"relay"`
	Buckets buckets `json:"buckets"`
	// Expires is in Unix milliseconds, by the database's clock.
	Expires int64 `json:"expires"`
	// Length is how long it was taken for, as relays may differ in Config.LeaseTime.
	Length int64 `json:"length"`
	// Leaving is true if the relay only waits for its sends to end.
	Leaving bool `json:"leaving,omitempty"`
	Stalled bool `json:"stalled,omitempty"`
}

// left returns how long l still holds. One that ends much later than it could is from
// before the clock was set back, or from another server, and is over: its relay may be dead.
func (l lease) left(now int64) int64 {
	if left := l.Expires - now; left <= 2*l.Length {
		return left
	}
	return 0
}

// wish is what a relay would like its lease to be.
type wish struct {
	relay string
	// busy is true if there are rows to send, or were a moment ago.
	busy bool
	// stalled is true if its sends go unanswered, so it gives way to any relay whose sends do not.
	stalled bool
	// sending are the buckets that it must keep for now, as another relay would send their rows again.
	sending buckets
}

// share is a relay's part of the leases.
type share struct {
	// usable are the buckets in which it may start to send.
	usable buckets
	// expires is when its lease ends, or 0 if it has none.
	expires int64
}

// divide decides the leases that follow from w, without I/O. Busy relays get
// even shares: each gives up what it has too much, and takes only what is free.
// It returns nil for next if nothing needs writing. Times are in milliseconds.
func divide(leases []lease, w wish, now, length int64) (next []lease, mine share) {
	// Our own lease holds even past its end, as whoever took from it would have removed it.
	next = slices.DeleteFunc(slices.Clone(leases), func(l lease) bool { return l.Relay != w.relay && l.left(now) <= 0 })
	place := slices.IndexFunc(next, func(l lease) bool { return l.Relay == w.relay })
	if place < 0 {
		if len(next) >= bucketCount {
			return nil, share{}
		}
		place, next = len(next), append(next, lease{Relay: w.relay, Leaving: true})
	}
	old := next[place]

	free, rivals, rank, soundRival := allBuckets, 0, 0, false
	for i, l := range next {
		free &^= l.Buckets
		if i != place && !l.Leaving {
			soundRival = soundRival || !l.Stalled
			if rivals++; i < place {
				rank++
			}
		}
	}
	ours := lease{Relay: w.relay, Expires: old.Expires, Length: length, Leaving: !w.busy || w.stalled && soundRival, Stalled: w.stalled}
	if !ours.Leaving {
		quota := (bucketCount + rivals - rank) / (rivals + 1)
		mine.usable = old.Buckets.lowest(quota)
		mine.usable |= free.lowest(quota - mine.usable.count())
	}
	ours.Buckets = mine.usable | old.Buckets&w.sending

	switch {
	case ours.Leaving && ours.Buckets == 0 && old.Expires == 0:
		return nil, share{}
	case ours.Leaving && ours.Buckets == 0:
		return slices.Delete(next, place, place+1), share{}
	case ours == old && old.left(now) > length*2/3:
		mine.expires = old.Expires
		return nil, mine
	}
	ours.Expires = now + length
	next[place], mine.expires = ours, ours.Expires
	return next, mine
}
