package wake

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestRaisesMergeIntoOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		s := NewSignal()
		s.Raise()
		s.Raise()
		if first, second := s.Wait(ctx), s.Wait(ctx); !first || second {
			t.Errorf("the waits gave %v and %v", first, second)
		}
	})
}

func TestBroadcastReleasesOnlyThoseWhoAreDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var (
			mu      sync.Mutex
			cond    Cond
			level   int
			results [3]error
			waiters sync.WaitGroup
		)
		for i := range results {
			waiters.Go(func() {
				mu.Lock()
				defer mu.Unlock()
				results[i] = errors.Join(cond.Await(ctx, &mu, func() bool { return level > i }), ctx.Err())
			})
		}
		synctest.Wait()
		mu.Lock()
		level = 2
		cond.Broadcast()
		mu.Unlock()
		if waiters.Wait(); results[0] != nil || results[1] != nil || !errors.Is(results[2], context.DeadlineExceeded) {
			t.Errorf("got %v", results)
		}
	})
}
