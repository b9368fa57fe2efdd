package replica

import (
	"testing"
	"time"

	"github.com/onceward/onceward/broker/internal/controller"
)

const lag = 10 * time.Second

var (
	start = time.Unix(0, 0)
	image = &controller.Image{Brokers: map[int32]controller.Broker{1: {Epoch: 1}, 2: {Epoch: 2}, 3: {Epoch: 3}}}
)

func state(epoch int32, members ...int32) controller.Partition {
	return controller.Partition{Replicas: []int32{1, 2, 3}, ISR: members, Epoch: epoch}
}

// fetch comes from a node under its present broker epoch.
func (s *isr) fetch(node int32, end, leaderEnd, hw int64, after time.Duration) bool {
	return s.onFetch(controller.Registration{Node: node, Epoch: int64(node)}, end, leaderEnd, hw, image, start.Add(after))
}

func expectWatermark(t *testing.T, s *isr, own, want int64) {
	t.Helper()
	if got := s.highWatermark(0, own); got != want {
		t.Fatalf("high watermark %d, want %d", got, want)
	}
}

func TestWatermarkIsTheLeastEndInTheISR(t *testing.T) {
	s := newISR(1, 2, state(0, 1, 2, 3), 0, start)
	s.fetch(2, 9, 9, 0, 0)
	expectWatermark(t, s, 9, 0)
	s.fetch(3, 7, 9, 0, 0)
	expectWatermark(t, s, 9, 7)
	expectWatermark(t, s, 4, 4) // the leader has synced no more
}

func TestWatermarkStandsStillBelowMinISR(t *testing.T) {
	s := newISR(1, 2, state(0, 1), 0, start)
	if !s.fetch(2, 9, 9, 0, 0) {
		t.Fatal("no proposal")
	}
	expectWatermark(t, s, 9, 0)
	s.onState(state(1, 1, 2))
	expectWatermark(t, s, 9, 9)
}

func TestPendingAdditionCountsAtOnceAndPendingRemovalUntilCommitted(t *testing.T) {
	s := newISR(1, 2, state(0, 1, 2), 0, start)
	s.fetch(3, 5, 5, 5, 0)
	s.fetch(2, 9, 9, 5, 0)
	expectWatermark(t, s, 9, 5)

	s.onState(state(1, 1, 2, 3))
	s.dropLaggards(9, lag, image, start.Add(2*lag))
	s.onState(state(1, 1, 2, 3)) // nothing new, however long it takes
	if len(s.proposed) != 2 {
		t.Fatalf("proposed %v", s.proposed)
	}
	expectWatermark(t, s, 9, 5)
	s.onState(state(2, 1, 2))
	expectWatermark(t, s, 9, 9)
}

func TestFollowerThatKeepsPaceStaysInTheISR(t *testing.T) {
	s := newISR(1, 2, state(0, 1, 2, 3), 0, start)
	for i := range int64(30) {
		now := time.Duration(i) * time.Second
		s.fetch(2, i, i+1, 0, now)   // always one write behind
		s.fetch(3, i/2, i+1, 0, now) // ever further behind
		s.dropLaggards(i+1, lag, image, start.Add(now))
		if dropped := s.proposed != nil; dropped != (now > lag) {
			t.Fatalf("after %v, proposed %v", now, s.proposed)
		}
	}
	if len(s.proposed) != 2 || s.proposed[1].Node != 2 {
		t.Errorf("proposed %v", s.proposed)
	}
}

func TestReplicaThatKeepsFailingRestsEverLonger(t *testing.T) {
	var f failure
	now := start
	for _, want := range []time.Duration{0, time.Second, 2 * time.Second, 4 * time.Second} {
		f.begin(now, time.Second)
		if f.recover(now.Add(time.Hour)) {
			t.Fatal("recovered before the controller had heard")
		}
		f.untold = false
		if now = now.Add(want); f.recover(now.Add(-1)) || !f.recover(now) {
			t.Fatalf("rested for %v, want %v", f.rest, want)
		}
	}
}

func TestFollowerReturnsAtWatermarkAndEpochStart(t *testing.T) {
	for name, c := range map[string]struct {
		end, hw, brokerEpoch int64
		joins                bool
	}{
		"below the epoch's start": {9, 5, 3, false},
		"below the watermark":     {12, 15, 3, false},
		"an earlier run":          {20, 15, 2, false},
		"at both":                 {15, 15, 3, true},
	} {
		s := newISR(1, 2, state(0, 1, 2), 10, start)
		if got := s.onFetch(controller.Registration{Node: 3, Epoch: c.brokerEpoch}, c.end, 20, c.hw, image, start); got != c.joins {
			t.Errorf("%s: proposed %t", name, got)
		}
	}
}
