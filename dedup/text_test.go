package dedup_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"github.com/onceward/onceward/dedup"
)

func TestStatusAndClaimStateKeepTheirWords(t *testing.T) {
	type both struct {
		Statuses []dedup.Status
		States   []dedup.ClaimState
	}
	all := both{
		[]dedup.Status{0, dedup.Applied, dedup.Duplicate, dedup.Conflicting, dedup.Parked, dedup.Discarded, dedup.Pending, dedup.Expired, dedup.Missing},
		[]dedup.ClaimState{dedup.Unclaimed, dedup.ClaimApplied, dedup.ClaimParked, dedup.ClaimDiscarded, dedup.ClaimExpired},
	}
	const text = `{"Statuses":["","applied","duplicate","conflicting","parked","discarded","pending","expired","missing"],` +
		`"States":["unclaimed","applied","parked","discarded","expired"]}`
	if got, err := json.Marshal(all); err != nil || string(got) != text {
		t.Errorf("marshalled as %s, %v", got, err)
	}
	var read both
	if err := json.Unmarshal([]byte(text), &read); err != nil || !reflect.DeepEqual(read, all) {
		t.Errorf("read back as %v, %v", read, err)
	}
	got := fmt.Sprint(dedup.Missing, dedup.Status(0), dedup.Status(9), dedup.Unclaimed, dedup.ClaimState(-1))
	if want := "missing Status(0) Status(9) unclaimed ClaimState(-1)"; got != want {
		t.Errorf("printed as %s; want %s", got, want)
	}
}

func TestUnknownStatusHasNoText(t *testing.T) {
	if text, err := dedup.Status(9).MarshalText(); err == nil {
		t.Errorf("9 is marshalled as %q", text)
	}
	status := dedup.Missing
	if err := status.UnmarshalText([]byte("lost")); err == nil || status != dedup.Missing {
		t.Errorf(`"lost" is read as %v, %v`, status, err)
	}
}
