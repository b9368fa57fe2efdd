package simulation_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

const (
	ms = time.Millisecond
	// bulkyShare is the percentage of schedules that have large orders.
	bulkyShare = 15
)

// dice is one stream of random choices.
type dice struct{ *rand.Rand }

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

func (d dice) percent(p int) bool { return d.IntN(100) < p }

// span is as likely to be in any one order of magnitude as in another.
func (d dice) span(least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), d.Float64())).Round(time.Microsecond)
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// plan is all that a seed decides in advance.
type plan struct {
	setting
	faults []fault
}

type setting struct {
	Seed uint64

	Nodes        int
	NoSync       bool
	SegmentBytes int64
	Session, Lag time.Duration
	Latency      time.Duration
	SyncTime     time.Duration
	// Preference is the PreferredLeaderDelay, and Snapshots the Raft entries between two.
	Preference time.Duration
	Snapshots  int
	// Fragile is the one node that may lose data which it has vouched for, or 0.
	// The promise does not cover the loss of all copies.
	Fragile int32

	Partitions int
	// These count the processes of each kind.
	Producers, Transactors, Billers, Auditors, Shippers, Stockists, Operators int
	// Compacted has the stock topic compacted, in place of cut to a size.
	Compacted bool
	// SQLite has the billers use sqldedup, in place of a ledger in memory.
	SQLite bool
	// Static gives the consumers instance ids, and Eager the range strategy.
	Static, Eager bool
	// Patience is the base of the clients' time-outs.
	Patience time.Duration
	// Pause is the longest between a producer's bursts, and Padding the most filler in a record.
	Pause   time.Duration
	Padding int
	// Bulky is the percentage of orders that are large enough to travel in pieces.
	Bulky int
}

// fault is one disturbance. Its kind decides the details, with dice of its own.
type fault struct {
	kind    *faultKind
	at, For time.Duration
	aim     aim
}

// aim picks a node by the role that it has when the fault begins.
type aim string

const (
	anyNode        aim = "any node"
	theLeader      aim = "a leader"
	aFollower      aim = "a follower"
	theController  aim = "the controller"
	theCoordinator aim = "a group's coordinator"
	theTransactor  aim = "a transaction's coordinator"
)

func newPlan(seed uint64) plan {
	d := newDice(seed, 0)
	s := setting{
		Seed: seed, Nodes: 3, NoSync: d.percent(15),
		SegmentBytes: oneOf[int64](d, 1<<10, 2<<10, 8<<10, 1<<20),
		Session:      oneOf(d, 1500*ms, 3000*ms, 3000*ms),
		Lag:          oneOf(d, 500*ms, 2000*ms, 10000*ms),
		Latency:      d.span(50*time.Microsecond, 3*ms),
		SyncTime:     oneOf(d, 0, ms, 10*ms),
		Preference:   oneOf(d, -1, 200*ms, 1000*ms, 5000*ms),
		Snapshots:    oneOf(d, 4, 16, 64),
		Partitions:   1 + d.IntN(3),
		Producers:    d.IntN(3),
		Transactors:  oneOf(d, 0, 0, 1),
		Stockists:    oneOf(d, 0, 0, 1),
		Operators:    oneOf(d, 0, 0, 0, 1),
		Compacted:    d.percent(65),
		SQLite:       d.percent(25),
		Static:       d.percent(20),
		Eager:        d.percent(25),
		Patience:     oneOf(d, 1000*ms, 2000*ms, 4000*ms),
		Pause:        oneOf(d, 700*ms, 2000*ms),
		Padding:      oneOf(d, 10, 300, 1200),
	}
	if d.percent(8) {
		s.Nodes = oneOf(d, 1, 5)
	}
	if s.Nodes > 1 {
		s.Fragile = 1 + d.Int32N(int32(s.Nodes))
	}
	if s.Producers == 0 {
		s.Transactors = 1 + d.IntN(2)
	}
	for range oneOf(d, 1, 1, 2) {
		*oneOf(d, &s.Billers, &s.Billers, &s.Auditors, &s.Shippers) = oneOf(d, 1, 2, 2)
	}
	faults := drawFaults(d, s)
	if d.percent(bulkyShare) {
		s.Bulky = oneOf(d, 5, 15)
	}
	return plan{s, faults}
}

// drawFaults uses only some kinds in each schedule, so that those meet each other often.
func drawFaults(d dice, s setting) (faults []fault) {
	var kinds []*faultKind
	for share := oneOf(d, 10, 25, 60); len(kinds) == 0; {
		for _, kind := range faultKinds {
			if d.percent(share) && (kind.fits == nil || kind.fits(s)) {
				kinds = append(kinds, slices.Repeat([]*faultKind{kind}, kind.weight)...)
			}
		}
	}
	at, longest := d.span(ms, 1000*ms), oneOf(d, 500*ms, 4000*ms, 8000*ms)
	for range 4 + d.IntN(oneOf(d, 10, 24)) {
		f := fault{kind: oneOf(d, kinds...), at: at, For: oneOf(d, d.span(5*ms, longest), d.span(longest/3, longest))}
		f.aim = oneOf(d, anyNode, theLeader, theLeader, theLeader, aFollower, theController, theCoordinator, theTransactor)
		faults = append(faults, f)
		// The next comes on its heels, or as the cluster recovers, or as it ends.
		at = oneOf(d, at+d.span(ms, 50*ms), at+d.span(50*ms, 1500*ms), at+min(f.For, 2000*ms)+d.span(ms, 200*ms))
	}
	slices.SortStableFunc(faults, func(a, b fault) int { return cmp.Compare(a.at, b.at) })
	return faults
}

func (p plan) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%+v", p.setting)
	for _, f := range p.faults {
		fmt.Fprintf(&b, "\nat %v for %v: %s, aimed at %s", f.at, f.For, f.kind.name, f.aim)
	}
	return b.String()
}
