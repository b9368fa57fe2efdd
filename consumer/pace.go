package consumer

import (
	"cmp"
	"time"
)

const (
	// repaceInterval is how often a handler whose Pace holds work back is asked
	// again. If its calls are stuck, nothing else would give it the chance to take more.
	repaceInterval = 100 * time.Millisecond

	// Without Config.Workers there are usualWorkers, or what Pace asks for up to pacedWorkers.
	usualWorkers, pacedWorkers = 64, 256

	// A run is chosen from aheadRuns times as many messages, so that it has few keys
	// with many messages each. Those take up aheadBytes at most.
	aheadRuns, aheadBytes = 64, 32 << 20
	aheadMessages         = 1 << 16
)

// limit is the most calls at once.
func (s *shift) limit(pace Pace) int {
	most := s.consumer.config.Workers
	if pace.Workers <= 0 {
		return cmp.Or(most, usualWorkers)
	}
	return min(pace.Workers, cmp.Or(most, pacedWorkers))
}

// share is how many messages are enough for the next run.
func (s *shift) share(pace Pace) int {
	if pace.MinRun <= 0 {
		return pace.MaxRun
	}
	_, messages := s.scheduler.Stock()
	workers := s.limit(pace)
	return max(pace.MinRun, (messages+s.taken+workers-1)/workers)
}

// isShort reports whether more should be decoded before the next run is made up.
// With a single lane, another worker would have to be woken to look for a second.
func (s *shift) isShort(pace Pace) bool {
	lanes, messages := s.scheduler.Stock()
	return lanes < 2 || (messages < pace.MaxRun || messages/aheadRuns < pace.MaxRun && messages < aheadMessages) &&
		messages*s.consumer.supply.messageBytes < aheadBytes
}

// decodeBesideRetries is decodeNext for one turn, of a claim that has nothing ready.
// It follows each failure, since retries can keep isShort false for ever.
func (s *shift) decodeBesideRetries() bool {
	c := s.consumer
	if s.retrying = false; !c.supply.offered() {
		return false
	}
	if turns := &c.supply.turns; s.runner.lanesOf(*turns.At(0)).Ready() {
		turns.Push(turns.Pop())
		return false
	}
	return c.decodeNext()
}

func (s *shift) fillsSoon(pace Pace) bool {
	_, messages := s.scheduler.Stock()
	return messages < pace.MaxRun && s.consumer.supply.decoding > 0
}

func (s *shift) holdBack() {
	if !s.heldBack {
		s.heldBack = true
		s.repace.Reset(repaceInterval)
	}
}
