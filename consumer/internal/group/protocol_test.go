package group

import (
	"encoding/hex"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer/assign"
)

func TestSubscriptionsHaveJavasLayout(t *testing.T) {
	const topics, owned = "00000001" + "000161", "00000001" + "000161" + "00000001" + "00000002"
	s := subscription{topics: []string{"a"}, owned: assign.Assignment{"a": {2}}, generation: 7}
	for strategy, want := range map[string]string{
		Range:             "0000" + topics + "00000004" + "00000003",
		Sticky:            "0000" + topics + "00000013" + owned + "00000007",
		CooperativeSticky: "0002" + topics + "00000004" + "00000007" + owned + "00000007",
	} {
		if got := hex.EncodeToString(s.encode(strategy, map[string]int{"a": 3})); got != want {
			t.Errorf("%s: got %s, want %s", strategy, got, want)
		}
	}
}

func TestSubscriptionsOfOtherClientsAreRead(t *testing.T) {
	topics, owned := []string{"a"}, []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: "a", Partitions: []int32{2}}}
	sticky := (&kmsg.StickyMemberMetadata{Generation: 7, CurrentAssignment: []kmsg.StickyMemberMetadataCurrentAssignment{{Topic: "a", Partitions: []int32{2}}}}).AppendTo(nil)
	owner := subscription{topics: topics, owned: assign.Assignment{"a": {2}}, generation: 7}
	newcomer := subscription{topics: topics, owned: assign.Assignment{}, generation: noGeneration}
	worker := owner
	worker.working = true
	encode := func(m kmsg.ConsumerMemberMetadata) []byte {
		m.Topics = topics
		return m.AppendTo(nil)
	}
	version0 := encode(kmsg.ConsumerMemberMetadata{})
	for name, c := range map[string]struct {
		strategy string
		raw      []byte
		want     subscription
	}{
		"version 3":                    {CooperativeSticky, encode(kmsg.ConsumerMemberMetadata{Version: 3, OwnedPartitions: owned, Generation: 7, Rack: new("r")}), owner},
		"version 1 from Java":          {CooperativeSticky, encode(kmsg.ConsumerMemberMetadata{Version: 1, OwnedPartitions: owned, UserData: []byte{0, 0, 0, 7}}), owner},
		"version 1 from librdkafka":    {CooperativeSticky, encode(kmsg.ConsumerMemberMetadata{Version: 1, OwnedPartitions: owned, UserData: sticky}), owner},
		"version 1 without its fields": {Range, append([]byte{0, 1}, version0[2:]...), newcomer},
		"eager":                        {Sticky, encode(kmsg.ConsumerMemberMetadata{Version: 3, Generation: -1, UserData: sticky}), owner},
		"eager without user data":      {Sticky, version0, newcomer},
		"ours at work":                 {Sticky, worker.encode(Sticky, nil), worker},
	} {
		if got, err := decodeSubscription(c.strategy, c.raw); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	for _, raw := range [][]byte{nil, {0}, version0[:7]} {
		if got, err := decodeSubscription(Range, raw); err == nil {
			t.Errorf("%x was read as %+v", raw, got)
		}
	}
}

func TestShare(t *testing.T) {
	got, err := decodeShare(share{[]Partition{{"b", 0}, {"a", 2}, {"a", 1}}, true}.encode())
	if want := []Partition{{"a", 1}, {"a", 2}, {"b", 0}}; err != nil || !slices.Equal(got.partitions, want) || !got.handOver {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := decodeShare(nil); got.partitions != nil || err != nil {
		t.Errorf("no bytes gave %v, %v", got, err)
	}
	if got, err := decodeShare(share{partitions: []Partition{{"a", -1}}}.encode()); err == nil {
		t.Errorf("a negative partition was read as %v", got)
	}
}

func TestDivide(t *testing.T) {
	idle := subscription{topics: []string{"a"}}
	owner := subscription{topics: idle.topics, owned: assign.Assignment{"a": {0, 1}}}
	first, second := share{partitions: []Partition{{"a", 0}}}, share{partitions: []Partition{{"a", 1}}}
	for name, c := range map[string]struct {
		strategy string
		x, y     candidate
		want     map[string]share
	}{
		"static members come first": {Range, candidate{subscription: idle}, candidate{subscription: idle, instance: new("z")}, map[string]share{"x": second, "y": first}},
		"nothing moves from a member at work": {
			Range, candidate{subscription: subscription{topics: idle.topics, working: true}}, candidate{subscription: idle},
			map[string]share{"x": {handOver: true}, "y": {}},
		},
	} {
		c.x.id, c.y.id = "x", "y"
		if got := divide(c.strategy, []candidate{c.x, c.y}, map[string]int{"a": 2}); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
	got := divide(CooperativeSticky, []candidate{{subscription: owner, id: "x"}, {subscription: idle, id: "y"}}, map[string]int{"a": 2})
	if len(got["x"].partitions) != 1 || !got["x"].handOver || !reflect.DeepEqual(got["y"], share{}) {
		t.Errorf("the first cooperative round gave %v", got)
	}
}

// Members of two releases share a group during an upgrade.
func TestOurUserDataKeepsItsForm(t *testing.T) {
	const wantSubscription = "\x00\x00" + "\x00\x00\x00\x01\x00\x01a" + "\x00\x00\x00\x14\x00\x00\x00\x03onceward:working"
	if got := (subscription{topics: []string{"a"}, working: true}).encode(Range, map[string]int{"a": 3}); string(got) != wantSubscription {
		t.Errorf("the subscription is %q", got)
	}
	const wantShare = "\x00\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x12onceward:hand-over"
	if got := (share{handOver: true}).encode(); string(got) != wantShare {
		t.Errorf("the share is %q", got)
	}
}
