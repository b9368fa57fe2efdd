package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

const (
	rounds = 5
	// searchShrink divides the size of the runs by which the peer is tuned.
	searchShrink = 3
	// runLimit ends a run that waits for work that was lost.
	runLimit = 5 * time.Minute
)

// run is what is asked of one side, once.
type run struct {
	size int
	// profile, unless empty, begins the names of the profiles to write.
	profile string
}

// trial does a run, checks that all its work was done, and returns a figure for each unit of its row.
type trial func(context.Context, run) ([]float64, error)

// contest is a row that is ready to be measured.
type contest struct {
	// work says what a run does.
	work string
	size int
	ours trial
	peer tuner
}

// play tunes the peer, warms both sides up and then runs them in turn. A run that fails voids the row.
func (c contest) play(ctx context.Context, row row, o options) (result, error) {
	once := func(t trial, r run) ([]float64, error) {
		ctx, cancel := context.WithTimeout(ctx, runLimit)
		defer cancel()
		runtime.GC()
		figures, err := t(ctx, r)
		if err == nil && slices.ContainsFunc(figures, func(f float64) bool { return !(f > 0) || math.IsInf(f, 0) }) {
			err = fmt.Errorf("the run was too short to measure: %v", figures)
		}
		return figures, err
	}
	type side struct {
		name    string
		trial   trial
		figures [][]float64
	}
	ours := &side{name: "our side", trial: c.ours}
	turns, theirs, counted := []*side{ours}, ours, o.solo
	var found tuning
	if o.solo == 0 {
		peer, log, err := c.peer(row, func(t trial) ([]float64, error) { return once(t, run{size: max(c.size/searchShrink, 1)}) })
		if err != nil {
			return result{}, fmt.Errorf("tune the peer: %w", err)
		}
		theirs, counted, found = &side{name: "the peer", trial: peer}, rounds, log
		turns = append(turns, theirs)
	}
	for round := range 1 + counted {
		for _, s := range turns {
			figures, err := once(s.trial, run{size: c.size})
			if err != nil {
				return result{}, fmt.Errorf("%s in round %d: %w", s.name, round, err)
			}
			if round > 0 {
				s.figures = append(s.figures, figures)
			}
		}
		// Neither side is always the one that meets what the other left behind.
		slices.Reverse(turns)
	}
	if o.profile != "" {
		if _, err := once(c.ours, run{size: c.size, profile: filepath.Join(o.profile, row.name)}); err != nil {
			return result{}, fmt.Errorf("profile: %w", err)
		}
	}
	res := judge(row, ours.figures, theirs.figures)
	res.Work, res.Size, res.Tuning = c.work, c.size, found
	return res, nil
}

// profiled calls f, under a CPU profile unless prefix is empty.
func profiled(prefix string, f func() error) error {
	if prefix == "" {
		return f()
	}
	file, err := os.Create(prefix + ".cpu.pprof")
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(file); err == nil {
		err = f()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}

// perSecond is the figures of a run whose unit is a rate.
func perSecond(n int, took time.Duration) []float64 { return []float64{float64(n) / took.Seconds()} }
