// Package wait has a test wait for events, and fails it if one has not come after two minutes.
package wait

import (
	"context"
	"errors"
	"testing"
	"time"
)

// patience only turns a hang into a failure.
const patience = 2 * time.Minute

// Context ends with the test, or if that hangs.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// Receive returns the next value of a channel.
func Receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatalf("nothing came in %v", patience)
	}
	return value
}

// For asks until check returns nil, for a state that is announced in no other
// way. A failure shows check's last error. It also works in a test's cleanup.
func For(t testing.TB, what string, check func(ctx context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for err := check(ctx); err != nil; err = check(ctx) {
		select {
		case <-tick.C:
		case <-ctx.Done():
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

// Until is For with a check that gives no reason.
func Until(t testing.TB, what string, happened func() bool) {
	t.Helper()
	For(t, what, func(context.Context) error {
		if !happened() {
			return errors.New("it has not happened")
		}
		return nil
	})
}
