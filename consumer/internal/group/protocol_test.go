package group

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer/assign"
)

func TestSubscriptionIsVersion0AndChangesWithThePartitions(t *testing.T) {
	topics := []string{"a", "b"}
	before, after := encodeSubscription(topics, map[string]int{"a": 1}), encodeSubscription(topics, map[string]int{"a": 2})
	var got kmsg.ConsumerMemberMetadata
	if err := got.ReadFrom(before); err != nil || got.Version != 0 || !slices.Equal(got.Topics, topics) {
		t.Errorf("read back %+v, %v", got, err)
	}
	if slices.Equal(before, after) {
		t.Error("a new partition leaves the subscription as it was")
	}
}

func TestSubscriptionsOfOtherClientsAreRead(t *testing.T) {
	topics := []string{"orders"}
	version0 := (&kmsg.ConsumerMemberMetadata{Topics: topics}).AppendTo(nil)
	for name, raw := range map[string][]byte{
		"version 3":                    (&kmsg.ConsumerMemberMetadata{Version: 3, Topics: topics, Rack: new("r")}).AppendTo(nil),
		"version 1 without its fields": append([]byte{0, 1}, version0[2:]...),
	} {
		if got, err := decodeSubscription(raw); err != nil || !slices.Equal(got, topics) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	for _, raw := range [][]byte{nil, {0}, version0[:8]} {
		if got, err := decodeSubscription(raw); err == nil {
			t.Errorf("%x was read as %q", raw, got)
		}
	}
}

func TestAssignment(t *testing.T) {
	got, err := decodeAssignment(encodeAssignment(assign.Assignment{"b": {0}, "a": {1, 2}}))
	if want := []Partition{{"a", 1}, {"a", 2}, {"b", 0}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := decodeAssignment(nil); got != nil || err != nil {
		t.Errorf("no bytes gave %v, %v", got, err)
	}
	if got, err := decodeAssignment(encodeAssignment(assign.Assignment{"a": {-1}})); err == nil {
		t.Errorf("a negative partition was read as %v", got)
	}
}
