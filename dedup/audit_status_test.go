package dedup

import (
	"strings"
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

// With no group's offsets, every lost message would pass for pending.
func TestAuditNeedsAGroup(t *testing.T) {
	var errs []error
	for _, err := range Audit(t.Context(), nil, consumer.Config{}, consumer.Range{Topic: "orders"}) {
		errs = append(errs, err)
	}
	if len(errs) != 1 || errs[0] == nil || !strings.HasPrefix(errs[0].Error(), "audit: Config.GroupID is empty") {
		t.Errorf("got %v; want only an error that asks for the group", errs)
	}
}
