package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

// collectEverySecond returns how often a server that takes each over an answer is asked within span.
func collectEverySecond(t *testing.T, span, each time.Duration) (readings int) {
	life, end := context.WithCancel(t.Context())
	s := newSampler(life, slog.New(slog.DiscardHandler), func(ctx context.Context) (int, error) {
		readings++
		select {
		case <-time.After(each):
			return 1, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	})
	for start := time.Now(); time.Since(start) < span; time.Sleep(time.Second) {
		began := time.Now()
		if s.get(life); time.Since(began) > collectPatience {
			t.Fatalf("a collection waited %v", time.Since(began))
		}
	}
	end()
	s.wait()
	return readings
}

func TestSlowServerIsAskedLessOften(t *testing.T) {
	for each, want := range map[time.Duration]int{0: 60, 5 * time.Second: 6, time.Hour: 2} {
		synctest.Test(t, func(t *testing.T) {
			if got := collectEverySecond(t, 10*time.Minute, each); got != want {
				t.Errorf("%d readings of %v in ten minutes, want %d", got, each, want)
			}
		})
	}
}

func TestFailedReadingLeavesNoFigure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failure error
		s := newSampler(t.Context(), slog.New(slog.DiscardHandler), func(context.Context) (int, error) { return 7, failure })
		for _, failure = range []error{nil, errors.New("the database is away"), nil} {
			if got, ok := s.get(t.Context()); ok != (failure == nil) || ok && got.value != 7 {
				t.Errorf("got %v, %v when the reading ends in %v", got.value, ok, failure)
			}
			time.Sleep(shortestRest)
		}
	})
}

func TestNothingIsReadAfterTheEnd(t *testing.T) {
	life, end := context.WithCancel(t.Context())
	end()
	s := newSampler(life, slog.New(slog.DiscardHandler), func(context.Context) (int, error) { return 7, nil })
	if got, ok := s.get(t.Context()); ok {
		t.Errorf("got %v", got)
	}
}
