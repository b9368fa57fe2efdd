package replica

import (
	"slices"
	"time"

	"github.com/onceward/onceward/broker/internal/controller"
)

// isr is what a leader knows of its followers during one leader epoch.
type isr struct {
	self   int32
	minISR int
	// epochStart is the log's end when the epoch began.
	epochStart int64

	// members is the ISR that the controller has committed at partitionEpoch.
	members        []int32
	partitionEpoch int32
	// proposed is nil, or the ISR that was asked for. It is never taken back,
	// since the controller may yet grant it.
	proposed []controller.Registration

	followers map[int32]*progress
}

type progress struct {
	end         int64 // -1 until the first fetch
	start       int64
	brokerEpoch int64
	caughtUp    time.Time
	moved       time.Time // when end last changed

	lastFetch      time.Time
	leaderEndSince int64 // at lastFetch
}

func newISR(self int32, minISR int, state controller.Partition, end int64, now time.Time) *isr {
	s := &isr{self: self, minISR: minISR, epochStart: end, members: state.ISR, partitionEpoch: state.Epoch, followers: map[int32]*progress{}}
	for _, node := range state.Replicas {
		if node != self {
			s.followers[node] = &progress{end: -1, caughtUp: now, lastFetch: now, leaderEndSince: end}
		}
	}
	return s
}

// onState takes the controller's word. Any change settles a proposal.
func (s *isr) onState(state controller.Partition) {
	if state.Epoch != s.partitionEpoch {
		s.members, s.partitionEpoch, s.proposed = state.ISR, state.Epoch, nil
	}
}

func (s *isr) tooSmall() bool { return len(s.members) < s.minISR }

// highWatermark returns how far all members, and all who may have become one,
// hold the log. own is how far the leader does.
func (s *isr) highWatermark(current, own int64) int64 {
	if s.tooSmall() {
		return current
	}
	for node, f := range s.followers {
		proposed := slices.ContainsFunc(s.proposed, func(r controller.Registration) bool { return r.Node == node })
		if proposed || slices.Contains(s.members, node) {
			own = min(own, f.end)
		}
	}
	return max(current, own)
}

// lowWatermark returns the least log start in the ISR. own is the leader's.
func (s *isr) lowWatermark(own int64) int64 {
	for _, node := range s.members {
		if f := s.followers[node]; f != nil {
			own = min(own, f.start)
		}
	}
	return own
}

// onStart notes where a follower's log starts, and reports whether that is news.
func (s *isr) onStart(node int32, start int64) bool {
	f := s.followers[node]
	if f == nil || f.start == start {
		return false
	}
	f.start = start
	return true
}

// onFetch notes that a follower holds the log up to end, and reports whether
// that gave rise to a proposal.
func (s *isr) onFetch(from controller.Registration, end, leaderEnd, hw int64, image *controller.Image, now time.Time) bool {
	f := s.followers[from.Node]
	if f == nil || from.Epoch < f.brokerEpoch {
		return false
	}
	if end >= leaderEnd {
		f.caughtUp = now
	} else if end >= f.leaderEndSince && f.lastFetch.After(f.caughtUp) {
		f.caughtUp = f.lastFetch // under steady writes, nobody is ever quite at the end
	}
	if end != f.end {
		f.moved = now
	}
	f.end, f.brokerEpoch, f.lastFetch, f.leaderEndSince = end, from.Epoch, now, leaderEnd

	if s.proposed != nil || slices.Contains(s.members, from.Node) || end < max(hw, s.epochStart) || !image.Current(from.Node, from.Epoch) {
		return false
	}
	f.caughtUp = now
	s.propose(append(slices.Clone(s.members), from.Node), image)
	return true
}

// advancing returns the ends of the followers that have moved since the given time. s may be nil.
func (s *isr) advancing(since time.Time) (ends []int64) {
	if s == nil {
		return nil
	}
	for _, f := range s.followers {
		if f.moved.After(since) {
			ends = append(ends, f.end)
		}
	}
	return ends
}

// dropLaggards proposes an ISR without those that have been behind for longer than lag.
// It reports whether any member is behind at all.
func (s *isr) dropLaggards(leaderEnd int64, lag time.Duration, image *controller.Image, now time.Time) bool {
	behind := func(node int32) bool {
		f := s.followers[node]
		return f != nil && f.end != leaderEnd
	}
	if !slices.ContainsFunc(s.members, behind) {
		return false
	}
	lagging := func(node int32) bool { return behind(node) && now.Sub(s.followers[node].caughtUp) > lag }
	if s.proposed == nil && slices.ContainsFunc(s.members, lagging) {
		s.propose(slices.DeleteFunc(slices.Clone(s.members), lagging), image)
	}
	return true
}

func (s *isr) propose(nodes []int32, image *controller.Image) {
	for _, node := range nodes {
		s.proposed = append(s.proposed, controller.Registration{Node: node, Epoch: image.Brokers[node].Epoch})
	}
}
