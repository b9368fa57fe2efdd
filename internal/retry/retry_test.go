package retry_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/retry"
)

func TestWaitsDoubleUpToTheLongestAndStartAgainOnReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := retry.New(time.Second, 5*time.Second)
		for range 2 {
			for _, want := range []float64{1, 2, 4, 5, 5} {
				start := time.Now()
				err := b.Wait(t.Context())
				if got := time.Since(start).Seconds(); err != nil || got < 0.79*want || got > 1.21*want {
					t.Errorf("waited %v s with error %v, want about %v s", got, err, want)
				}
			}
			b.Reset()
		}
	})
}

func TestWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := retry.New(time.Hour, time.Hour).Wait(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}
