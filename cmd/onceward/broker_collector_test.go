package main

import (
	"testing"
	"time"
)

func TestCollectorRunsEarlyOnlyWhileThatIsCheap(t *testing.T) {
	now, spent := time.Now(), time.Duration(0)
	p := pace{percent: leastPercent, since: now}
	for i, step := range []struct {
		later, costs time.Duration
		percent      int
	}{
		{10 * time.Millisecond, 5 * time.Millisecond, 15},
		{time.Second, 0, 15},
		{time.Second, 100 * time.Millisecond, 30},
		{time.Second, 100 * time.Millisecond, 60},
		{time.Second, 100 * time.Millisecond, 100},
		{time.Second, 20 * time.Millisecond, 100},
		{time.Minute, 10 * time.Millisecond, 50},
		{time.Minute, 10 * time.Millisecond, 25},
		{time.Minute, 10 * time.Millisecond, 15},
	} {
		now, spent = now.Add(step.later), spent+step.costs
		if p = p.judge(now, spent); p.percent != step.percent {
			t.Fatalf("step %d: %d per cent, want %d", i, p.percent, step.percent)
		}
	}
}

func TestSmallHeapIsCollectedNoEarlierThanUsual(t *testing.T) {
	for live, want := range map[uint64]int{0: 100, 2 << 20: 100, 3 << 20: 33, 5 << 20: 15, 1 << 40: 15} {
		if got := (pace{percent: leastPercent}).percentFor(live); got != want {
			t.Errorf("%d bytes: %d per cent, want %d", live, got, want)
		}
	}
}
