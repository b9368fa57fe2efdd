package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// minSamples is the fewest on which a verdict is given.
const minSamples = 12

// gauges are what a process holds at one time.
type gauges struct{ HeapKiB, Goroutines, Files int64 }

func measure() (gauges, error) {
	runtime.GC()
	runtime.GC() // what the first found in a sync.Pool goes with the second
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	files, err := os.ReadDir("/dev/fd")
	return gauges{int64(live[0].Value.Uint64() >> 10), int64(runtime.NumGoroutine()), int64(len(files))}, err
}

func (r *rig) gaugeInterval() time.Duration { return min(r.duration/40, 5*time.Second) }

// quantity is one of the gauges.
type quantity struct {
	name string
	of   func(gauges) int64
	// slack is how much it may rise, on top of a tenth.
	slack int64
}

var quantities = []quantity{
	{"live heap in KiB", func(g gauges) int64 { return g.HeapKiB }, 512},
	{"goroutines", func(g gauges) int64 { return g.Goroutines }, 10},
	{"open files", func(g gauges) int64 { return g.Files }, 10},
}

// trend has the medians of the second and the last quarter of a run. The first is for warming up.
type trend struct{ early, late, peak int64 }

func (q quantity) trend(samples []gauges) trend {
	values := make([]int64, len(samples))
	for i, g := range samples {
		values[i] = q.of(g)
	}
	quarter := len(values) / 4
	median := func(from int) int64 { return slices.Sorted(slices.Values(values[from : from+quarter]))[quarter/2] }
	return trend{median(quarter), median(len(values) - quarter), slices.Max(values)}
}

// steady gives a row of figures, and an error if they rise or if the heap ever
// passes a ceiling other than 0.
func steady(name string, samples []gauges, ceilingKiB int64) (row string, err error) {
	if len(samples) < minSamples {
		return name, fmt.Errorf("%s was measured %d times, and a verdict needs %d: give a longer --duration", name, len(samples), minSamples)
	}
	row = name
	for i, q := range quantities {
		t := q.trend(samples)
		row += fmt.Sprintf("\t%d to %d, peak %d", t.early, t.late, t.peak)
		if t.late > t.early+t.early/10+q.slack {
			err = errors.Join(err, fmt.Errorf("leak: the %s of %s rose from %d to %d", q.name, name, t.early, t.late))
		}
		if i == 0 && ceilingKiB > 0 && t.peak > ceilingKiB {
			err = errors.Join(err, fmt.Errorf("the %s of %s reached %d, and may be %d", q.name, name, t.peak, ceilingKiB))
		}
	}
	return row, err
}

// judge adds the processes' figures to the counts, and demands that they are steady.
func (r *rig) judge(processes []*process, ceilingKiB int64) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	fmt.Fprint(table, "second to last quarter")
	for _, q := range quantities {
		fmt.Fprint(table, "\t", q.name)
	}
	var problems []error
	for _, p := range processes {
		row, err := steady(p.spec.Name, p.takeSamples(), ceilingKiB)
		fmt.Fprint(table, "\n", row)
		problems = append(problems, err)
	}
	problems = append(problems, table.Flush())
	r.counts = append(r.counts, text.String())
	return errors.Join(problems...)
}
