package redisdedup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// runway is a batcher whose batches stay in flight until the test lands them.
type runway struct {
	*batcher
	t     *testing.T
	sizes chan int
	land  chan struct{}
}

// withRunway has as many batches of one step in flight as leave without a wait.
func withRunway(t *testing.T, test func(r runway)) {
	synctest.Test(t, func(t *testing.T) {
		r := runway{t: t, sizes: make(chan int, 100), land: make(chan struct{})}
		defer close(r.land)
		r.batcher = &batcher{most: maxFlights, send: func(steps []*step) {
			r.sizes <- len(steps)
			<-r.land
		}}
		for range eagerFlights {
			r.add(&step{})
			r.wantSent(1)
		}
		test(r)
	})
}

func (r runway) wantSent(want ...int) {
	r.t.Helper()
	synctest.Wait()
	var got []int
	for len(r.sizes) > 0 {
		got = append(got, <-r.sizes)
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("batches of %v have left; want %v", got, want)
	}
}

func TestStepsGatherWhileOthersFly(t *testing.T) {
	withRunway(t, func(r runway) {
		ended := make(chan struct{})
		left := &step{ended: ended}
		r.add(&step{})
		landed := r.add(left)
		r.add(&step{})
		close(ended)
		r.wantSent()
		r.land <- struct{}{}
		r.wantSent(2)
		for range eagerFlights {
			r.land <- struct{}{}
		}
		if <-landed; left.err == nil {
			r.t.Error("the step that was never sent has no error")
		}
	})
}

func TestBatchesAreBounded(t *testing.T) {
	for name, c := range map[string]struct {
		step step
		fit  int
	}{
		"in ids":            {step{ids: maxCallIDs}, maxBatchIDs / maxCallIDs},
		"in bytes":          {step{size: maxBatchBytes / 3}, 3},
		"but take any step": {step{size: 2 * maxBatchBytes}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			withRunway(t, func(r runway) {
				for range c.fit + 1 {
					r.add(new(c.step))
				}
				r.land <- struct{}{}
				r.wantSent(c.fit)
				r.land <- struct{}{}
				r.wantSent(1)
			})
		})
	}
}

func TestCallsAreBoundedAndSplitNoStep(t *testing.T) {
	for name, c := range map[string]struct {
		step step
		fit  int
	}{
		"in ids":            {step{ids: maxCallIDs/2 - 1}, 2},
		"in words":          {step{args: make([]any, maxCallArgs/3)}, 3},
		"but take any step": {step{args: make([]any, 2*maxCallArgs)}, 1},
	} {
		if got := new(call).load(slices.Repeat([]*step{&c.step}, c.fit+1)); got != c.fit {
			t.Errorf("%s: a call took %d steps; want %d", name, got, c.fit)
		}
	}
}

func TestOverdueBatchesLeaveUpToALimit(t *testing.T) {
	withRunway(t, func(r runway) {
		for range maxFlights - eagerFlights {
			r.add(&step{})
			r.wantSent()
			time.Sleep(overdue)
			r.wantSent(1)
		}
		r.add(&step{})
		time.Sleep(time.Hour)
		r.wantSent()
		r.land <- struct{}{}
		r.wantSent(1)
	})
}

func TestPersistReportsTheFailureNotJustTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		down, tries := errors.New("connection refused"), 0
		err := persist(ctx, func() error {
			if tries++; tries < 3 {
				return down
			}
			<-ctx.Done()
			return ctx.Err()
		})
		if !errors.Is(err, down) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v; want both the failure and the deadline", err)
		}

		tries = 0
		err = persist(t.Context(), func() error {
			tries++
			return fmt.Errorf("try %d: %w", tries, ErrStoreLost)
		})
		wantWords(t, err, "try 1")
	})
}
