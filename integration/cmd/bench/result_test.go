package main

import (
	"context"
	"errors"
	"slices"
	"testing"
)

func TestSummary(t *testing.T) {
	if s := summarize([]float64{30, 10, 1000, 20, 40}); s.Median != 30 || s.Min != 10 || s.Max != 1000 || s.Spread != 33 || s.Rounds[2] != 1000 {
		t.Errorf("of five: %#v", s)
	}
	if s := summarize([]float64{4, 1, 2, 9}); s.Median != 3 {
		t.Errorf("of four: %#v", s)
	}
	var sorted []float64
	for n := range 200 {
		sorted = append(sorted, float64(n+1))
	}
	got := []float64{percentile(sorted, 50), percentile(sorted, 99), percentile(sorted[:1], 50), percentile(sorted[:10], 99)}
	if !slices.Equal(got, []float64{100, 198, 1, 10}) {
		t.Errorf("percentiles: %v", got)
	}
}

func TestRatioIsAboveOneWhereWeAreBetterAndIsTheWorstOfItsUnits(t *testing.T) {
	ours, peer := [][]float64{{10, 40}, {20, 40}, {90, 40}}, [][]float64{{80, 20}, {80, 20}, {80, 20}}
	for _, c := range []struct {
		lowerBetter  bool
		first, worst float64
		met          bool
	}{{false, 0.25, 0.25, false}, {true, 4, 0.5, true}} {
		res := judge(row{units: []string{"a", "b"}, lowerBetter: c.lowerBetter, target: 0.5}, ours, peer)
		if res.Figures[0].Ratio != c.first || res.Ratio != c.worst || res.Met != c.met {
			t.Errorf("for %+v: %+v", c, res)
		}
	}
}

func TestThePeerIsTunedAndTheSidesTakeTurnsAfterAWarmUp(t *testing.T) {
	type settings struct{ Workers, Batch int }
	for lowerBetter, want := range map[bool]string{false: "{Workers:8 Batch:3}", true: "{Workers:1 Batch:1}"} {
		var turns string
		side := func(name string, figure func() int) trial {
			return func(_ context.Context, r run) ([]float64, error) {
				if r.size == 30 {
					turns += name
				}
				return []float64{float64(figure())}, nil
			}
		}
		res, err := contest{
			size: 30,
			ours: side("o", func() int { return len(turns) }),
			peer: search(settings{4, 2}, func(s settings) trial { return side("p", func() int { return s.Workers * s.Batch }) },
				vary(func(s *settings) *int { return &s.Workers }, 8, 1, 2), vary(func(s *settings) *int { return &s.Batch }, 1, 3)),
		}.play(t.Context(), row{units: []string{"a"}, lowerBetter: lowerBetter}, options{})
		if err != nil {
			t.Fatal(err)
		}
		if res.Tuning.Chosen != want || len(res.Tuning.Tried) != 6 {
			t.Errorf("tuning is %+v, not %s", res.Tuning, want)
		}
		if counted := res.Figures[0].Ours.Rounds; turns != "oppooppooppo" || !slices.Equal(counted, []float64{4, 5, 8, 9, 12}) {
			t.Errorf("the turns were %s, and of ours these counted: %v", turns, counted)
		}
	}
}

func TestOneRunThatLostWorkVoidsTheRow(t *testing.T) {
	runs := 0
	side := func(context.Context, run) ([]float64, error) {
		if runs++; runs == 7 {
			return []float64{1}, errWrongWork
		}
		return []float64{1}, nil
	}
	_, err := contest{size: 1, ours: side, peer: search(0, func(int) trial { return side })}.play(t.Context(), row{units: []string{"a"}}, options{})
	if !errors.Is(err, errWrongWork) {
		t.Errorf("got %v", err)
	}
}
