package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheVerdictOnGauges(t *testing.T) {
	const samples, ceiling = 40, 100_000
	for name, test := range map[string]struct {
		at   func(i int64) gauges
		want string
	}{
		"level":             {func(int64) gauges { return gauges{2000, 50, 20} }, ""},
		"warming up":        {func(i int64) gauges { return gauges{2000 * min(i, 9), 50 * min(i, 9), 20} }, ""},
		"spikes":            {func(i int64) gauges { return gauges{2000 + 9000*(i%5/4), 50 + 90*(i%5/4), 20} }, ""},
		"heap":              {func(i int64) gauges { return gauges{2000 + 50*i, 50, 20} }, "leak: the live heap"},
		"goroutines":        {func(i int64) gauges { return gauges{2000, 50 + i, 20} }, "leak: the goroutines"},
		"files":             {func(i int64) gauges { return gauges{2000, 50, 20 + i} }, "leak: the open files"},
		"level but too big": {func(int64) gauges { return gauges{ceiling + 1, 50, 20} }, "may be 100000"},
	} {
		var series []gauges
		for i := range int64(samples) {
			series = append(series, test.at(i))
		}
		if _, err := steady("p", series, ceiling); (err == nil) != (test.want == "") || !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
	if _, err := steady("p", make([]gauges, minSamples-1), 0); err == nil {
		t.Error("a verdict was given on too few samples")
	}
}
