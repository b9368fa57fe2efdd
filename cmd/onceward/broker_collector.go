package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// A broker's heap is mostly buffers, which cost the collector nothing to scan and
// yet would earn as much garbage again. So the command collects earlier than Go
// would, but only for as long as that is cheap.
const (
	leastPercent, mostPercent = 15, 100
	// The percentage is halved while the collector takes less than cheapShare of a core, and doubled above dearShare.
	cheapShare, dearShare = 0.01, 0.04
	// shareWindow is the shortest time over which that is judged.
	shareWindow = time.Second
	// smallHeap is the size below which Go does not collect, and nor does the command.
	smallHeap = 4 << 20
)

// pace is the collector's setting, and what it had spent when that was last judged.
type pace struct {
	percent int
	since   time.Time
	spent   time.Duration
}

// judge takes all the CPU time that the collector has spent.
func (p pace) judge(now time.Time, spent time.Duration) pace {
	window := now.Sub(p.since)
	if window < shareWindow {
		return p
	}
	switch share := float64(spent-p.spent) / float64(window); {
	case share > dearShare:
		p.percent = min(2*p.percent, mostPercent)
	case share < cheapShare:
		p.percent = max(p.percent/2, leastPercent)
	}
	return pace{p.percent, now, spent}
}

// percentFor returns the setting for a heap of which live bytes are in use.
func (p pace) percentFor(live uint64) int {
	return min(max(p.percent, int(100*smallHeap/max(live, 1))-100), mostPercent)
}

// collectEarly takes effect with the first collection, so that it does not slow the start. It leaves GOGC alone if that is set.
func collectEarly() {
	if os.Getenv("GOGC") == "" {
		paceNextCollection(pace{percent: leastPercent, since: time.Now()})
	}
}

func paceNextCollection(p pace) {
	runtime.AddCleanup(new(*byte), func(p pace) {
		samples := []metrics.Sample{{Name: "/cpu/classes/gc/total:cpu-seconds"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/gogc:percent"}}
		metrics.Read(samples)
		p = p.judge(time.Now(), time.Duration(samples[0].Value.Float64()*float64(time.Second)))
		if percent := p.percentFor(samples[1].Value.Uint64()); percent != int(samples[2].Value.Uint64()) { // as setting it stops the world
			debug.SetGCPercent(percent)
		}
		paceNextCollection(p)
	}, p)
}
