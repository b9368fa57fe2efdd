package node

import (
	"maps"
	"time"

	"github.com/onceward/onceward/broker/internal/controller"
)

// A partition that comes back within forgetAfter waits twice as long as the time
// before, up to longestDelay, so that a node that keeps failing seldom leads.
const (
	longestDelay = 5 * time.Minute
	forgetAfter  = 2 * longestDelay
)

// balancer decides when a leader gives partitions back to their preferred replicas.
type balancer struct {
	self  int32
	delay time.Duration
	// steady has the partitions that could be given back, and given those that lately were.
	steady map[controller.PartitionID]steady
	given  map[controller.PartitionID]given
}

type steady struct {
	epoch int32
	since time.Time
}

type given struct {
	at   time.Time
	next time.Duration
}

func newBalancer(self int32, delay time.Duration) *balancer {
	return &balancer{self: self, delay: delay, given: map[controller.PartitionID]given{}}
}

// due returns the partitions whose ISR has had the preferred replica, and no
// change, for long enough. It counts them as given back.
func (b *balancer) due(image *controller.Image, now time.Time) (terms []controller.Term) {
	maps.DeleteFunc(b.given, func(_ controller.PartitionID, g given) bool { return now.Sub(g.at) > forgetAfter })
	known := b.steady
	b.steady = map[controller.PartitionID]steady{}
	for _, t := range image.SortedTopics() {
		for i := range t.Partitions {
			p, id := &t.Partitions[i], controller.PartitionID{Topic: t.ID, Index: int32(i)}
			if p.Leader != b.self || !p.CanRestore() {
				continue
			}
			s, ok := known[id]
			if !ok || s.epoch != p.Epoch {
				s = steady{p.Epoch, now}
			}
			if delay := max(b.delay, b.given[id].next); now.Sub(s.since) >= delay {
				terms = append(terms, controller.Term{Partition: id, LeaderEpoch: p.LeaderEpoch})
				b.given[id] = given{now, min(2*delay, longestDelay)}
			} else {
				b.steady[id] = s
			}
		}
	}
	return terms
}
