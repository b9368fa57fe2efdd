package dedup

import (
	"testing"

	"github.com/onceward/onceward/consumer"
)

// A Redis store binds an id to its content from the first attempt, even one that fails.
func TestConflictWithAFailedAttemptIsNotMissing(t *testing.T) {
	claim := Claim{State: Unclaimed, Conflicting: true}
	for committed, want := range map[bool]Status{true: Conflicting, false: Pending} {
		if got := statusOf(consumer.Scanned{Committed: committed}, claim); got != want {
			t.Errorf("committed %t: got %v; want %v", committed, got, want)
		}
	}
}
