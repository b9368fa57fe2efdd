// Package simulation_test runs the real cluster, producers and consumers under
// seeded faults, on a network and disks in memory and a simulated clock.
//
// A seed fixes the cluster, the clients and the faults with their times. It does
// not fix the order in which Go runs goroutines, picks among ready channels or
// walks a map, nor the ids that come from crypto/rand. So two runs of a seed are
// alike, not equal: use -repeat to bring a failure back.
package simulation_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/history"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first schedule's seed")
	schedules = flag.Uint64("schedules", defaultSchedules(), "how many seeds to run")
	repeat    = flag.Int("repeat", 1, "how many times to run each seed")
	failures  = flag.Int("failures", 1, "after how many failed schedules to stop")
)

// defaultSchedules is fewer under the race detector, which makes each cost six times as much.
func defaultSchedules() uint64 {
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 30
	}
	return 95
}

// frozenAfter is the real time after which a schedule counts as spinning, or as
// waiting for a sync.Mutex whose holder waits for the simulated clock.
const frozenAfter = 2 * time.Minute

// tally sums up the schedules that have run.
type tally struct {
	schedules, failed int
	simulated         time.Duration
	faults            map[string]int
	events            map[history.Kind]int
	duplicates, bulk  int64
}

func (t *tally) add(w *world) {
	t.schedules++
	t.simulated += w.took
	t.duplicates += w.tap.duplicates.Load()
	t.bulk += w.bulk.Load()
	if len(w.problems) > 0 {
		t.failed++
	}
	for kind, n := range w.injected {
		t.faults[kind] += n
	}
	for kind, n := range w.report.Events {
		t.events[kind] += n
	}
}

func (t *tally) String() string {
	var total int
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(t.faults)) {
		total, kinds = total+t.faults[kind], append(kinds, fmt.Sprint(kind, " ", t.faults[kind]))
	}
	return fmt.Sprintf("%d schedules, %d failed, %v simulated; %d records sent, %d stored, %d of them large, %d copies stopped by sequence number, %d effects; %d faults: %s",
		t.schedules, t.failed, t.simulated.Round(time.Second), t.events[history.Send], t.events[history.Stored], t.bulk, t.duplicates, t.events[history.Effect],
		total, strings.Join(kinds, ", "))
}

var total = tally{faults: map[string]int{}, events: map[history.Kind]int{}}

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // a schedule keeps a few megabytes, and goes through many
	// This puts the seed in the trace of any goroutine that panics.
	if err := os.Setenv("GODEBUG", os.Getenv("GODEBUG")+",tracebacklabels=1"); err != nil {
		panic(err)
	}
	code := m.Run()
	fmt.Println(&total)
	os.Exit(code)
}

// simulate runs one plan, and reports its failure with all that is known.
func simulate(t *testing.T, p plan) *world {
	// One thread is the cheapest way to run a bubble, and leaves the least to chance.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	w := newWorld(p, t.TempDir)
	watchdog := time.AfterFunc(frozenAfter, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("seed %d is frozen\n%s", p.Seed, w.story()))
	})
	defer watchdog.Stop()
	pprof.Do(t.Context(), pprof.Labels("seed", strconv.FormatUint(p.Seed, 10)), func(context.Context) {
		synctest.Test(t, func(t *testing.T) { w.run(t.Context()) })
	})
	if len(w.problems) > 0 {
		t.Errorf("seed %d failed: %s\n%s\nTo run it again: go test ./broker/simulation -run TestSchedules -seed %[1]d -schedules 1 -repeat 100",
			p.Seed, strings.Join(w.problems, "\n"), w.story())
	}
	return w
}

func TestSchedules(t *testing.T) {
	for i := range *schedules {
		for range *repeat {
			if total.add(simulate(t, newPlan(*firstSeed+i))); total.failed >= *failures {
				return
			}
		}
	}
	if total.events[history.Stored] == 0 || total.schedules >= 10 && len(total.faults) == 0 || *schedules >= 90 && total.bulk == 0 {
		t.Errorf("nothing happened: %v", &total)
	}
}
