package assign_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/onceward/onceward/consumer/assign"
)

func member(id string, topics ...string) assign.Member { return assign.Member{ID: id, Topics: topics} }

func TestRange(t *testing.T) {
	for name, c := range map[string]struct {
		members    []assign.Member
		partitions map[string]int
		want       assign.Plan
	}{
		"the first members take the remainder": {
			[]assign.Member{member("c", "t"), member("a", "t"), member("b", "t")}, map[string]int{"t": 8},
			assign.Plan{"a": {"t": {0, 1, 2}}, "b": {"t": {3, 4, 5}}, "c": {"t": {6, 7}}},
		},
		"more members than partitions": {
			[]assign.Member{member("a", "t"), member("b", "t")}, map[string]int{"t": 1},
			assign.Plan{"a": {"t": {0}}, "b": {}},
		},
		"each topic is divided among its own subscribers": {
			[]assign.Member{member("a", "t"), member("b", "t", "u")}, map[string]int{"t": 3, "u": 2, "unwanted": 1},
			assign.Plan{"a": {"t": {0, 1}}, "b": {"t": {2}, "u": {0, 1}}},
		},
		"a topic named twice counts once": {
			[]assign.Member{member("a", "t", "t"), member("b", "t")}, map[string]int{"t": 4},
			assign.Plan{"a": {"t": {0, 1}}, "b": {"t": {2, 3}}},
		},
		"unknown topic":  {[]assign.Member{member("a", "t")}, nil, assign.Plan{"a": {}}},
		"negative count": {[]assign.Member{member("a", "t")}, map[string]int{"t": -3}, assign.Plan{"a": {}}},
		"no members":     {nil, map[string]int{"t": 3}, assign.Plan{}},
	} {
		if diff := cmp.Diff(c.want, assign.Range(c.members, c.partitions)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestRangeGivesEachPartitionToOneSubscriberEvenly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topic := rapid.StringMatching("[t-w]")
		partitions := rapid.MapOf(topic, rapid.IntRange(0, 40)).Draw(t, "partitions")
		subscriptions := rapid.MapOf(rapid.StringMatching("[a-z]{1,2}"), rapid.SliceOf(topic)).Draw(t, "subscriptions")
		var members []assign.Member
		for _, id := range slices.Sorted(maps.Keys(subscriptions)) {
			members = append(members, member(id, subscriptions[id]...))
		}
		plan := assign.Range(rapid.Permutation(members).Draw(t, "order"), partitions)

		for topic, count := range partitions {
			var dealt []int32
			var shares []int
			for _, m := range members {
				share := plan[m.ID][topic]
				if slices.Contains(m.Topics, topic) {
					dealt, shares = append(dealt, share...), append(shares, -len(share))
				} else if len(share) > 0 {
					t.Fatalf("%s got %s without subscribing", m.ID, topic)
				}
			}
			if len(shares) == 0 {
				continue
			}
			if !slices.IsSorted(shares) || slices.Max(shares)-slices.Min(shares) > 1 {
				t.Fatalf("%s is divided unevenly: %v", topic, plan)
			}
			want := make([]int32, count)
			for i := range want {
				want[i] = int32(i)
			}
			if !slices.Equal(dealt, want) {
				t.Fatalf("%s was dealt as %v, want %v", topic, dealt, want)
			}
		}
	})
}

func TestRoundRobin(t *testing.T) {
	for name, c := range map[string]struct {
		members    []assign.Member
		partitions map[string]int
		want       assign.Plan
	}{
		"partitions are dealt in turn": {
			[]assign.Member{member("c", "t"), member("a", "t"), member("b", "t")}, map[string]int{"t": 8},
			assign.Plan{"a": {"t": {0, 3, 6}}, "b": {"t": {1, 4, 7}}, "c": {"t": {2, 5}}},
		},
		"the turn carries over to the next topic": {
			[]assign.Member{member("a", "t", "u"), member("b", "u", "t", "t")}, map[string]int{"t": 3, "u": 3},
			assign.Plan{"a": {"t": {0, 2}, "u": {1}}, "b": {"t": {1}, "u": {0, 2}}},
		},
		"a member misses its turn for a topic that it does not want": {
			[]assign.Member{member("a", "t"), member("b", "t", "u"), member("c", "t", "u", "v")}, map[string]int{"t": 1, "u": 2, "v": 3},
			assign.Plan{"a": {"t": {0}}, "b": {"u": {0}}, "c": {"u": {1}, "v": {0, 1, 2}}},
		},
		"unknown topic":  {[]assign.Member{member("a", "t")}, nil, assign.Plan{"a": {}}},
		"negative count": {[]assign.Member{member("a", "t")}, map[string]int{"t": -3}, assign.Plan{"a": {}}},
		"no members":     {nil, map[string]int{"t": 3}, assign.Plan{}},
	} {
		if diff := cmp.Diff(c.want, assign.RoundRobin(c.members, c.partitions)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
