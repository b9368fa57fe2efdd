package assign_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/onceward/onceward/consumer/assign"
)

func owner(id string, generation int32, numbers ...int32) assign.Member {
	return assign.Member{ID: id, Topics: []string{"t"}, Owned: assign.Assignment{"t": numbers}, Generation: generation}
}

func TestStickyAndItsCooperativeStep(t *testing.T) {
	for name, c := range map[string]struct {
		members     []assign.Member
		partitions  map[string]int
		plan, first assign.Plan // first is nil if nothing is withheld
	}{
		"a new group spreads each topic": {
			[]assign.Member{member("b", "t", "u"), member("a", "t", "u")}, map[string]int{"t": 2, "u": 2},
			assign.Plan{"a": {"t": {0}, "u": {0}}, "b": {"t": {1}, "u": {1}}}, nil,
		},
		"a newcomer waits for the owners to let go": {
			[]assign.Member{owner("b", 1, 0, 1, 2, 3), owner("c", 1, 4, 5, 6, 7), member("a", "t")}, map[string]int{"t": 8},
			assign.Plan{"a": {"t": {3, 7}}, "b": {"t": {0, 1, 2}}, "c": {"t": {4, 5, 6}}},
			assign.Plan{"a": {}, "b": {"t": {0, 1, 2}}, "c": {"t": {4, 5, 6}}},
		},
		"the later generation's claim stands": {
			[]assign.Member{owner("a", 1, 0), owner("b", 2, 0)}, map[string]int{"t": 2},
			assign.Plan{"a": {"t": {1}}, "b": {"t": {0}}}, nil,
		},
		"of equal claims neither stands": {
			[]assign.Member{owner("a", 2, 0), owner("b", 2, 0, 1)}, map[string]int{"t": 2},
			assign.Plan{"a": {"t": {0}}, "b": {"t": {1}}}, assign.Plan{"a": {}, "b": {"t": {1}}},
		},
		"an owner that has unsubscribed must still let go": {
			[]assign.Member{{ID: "a", Owned: assign.Assignment{"t": {0}}}, member("b", "t")}, map[string]int{"t": 2},
			assign.Plan{"a": {}, "b": {"t": {0, 1}}}, assign.Plan{"a": {}, "b": {"t": {1}}},
		},
		"repeated and impossible claims": {
			[]assign.Member{owner("a", 1, 1, 1, -4, 9), member("b", "t", "gone")}, map[string]int{"t": 2, "gone": -1},
			assign.Plan{"a": {"t": {1}}, "b": {"t": {0}}}, nil,
		},
		"no members": {nil, map[string]int{"t": 3}, assign.Plan{}, nil},
	} {
		plan := assign.Sticky(c.members, c.partitions)
		if diff := cmp.Diff(c.plan, plan); diff != "" {
			t.Errorf("%s: plan (-want +got):\n%s", name, diff)
		}
		if c.first == nil {
			c.first = c.plan
		}
		if diff := cmp.Diff(c.first, assign.Cooperative(c.members, plan)); diff != "" {
			t.Errorf("%s: first step (-want +got):\n%s", name, diff)
		}
	}
}

type place struct {
	topic  string
	number int32
}

func holders(t rapid.TB, plan assign.Plan) map[place]string {
	held := map[place]string{}
	for id, share := range plan {
		for topic, numbers := range share {
			if !slices.IsSorted(numbers) {
				t.Fatalf("%s got %v of %s, out of order", id, numbers, topic)
			}
			for _, number := range numbers {
				if other, taken := held[place{topic, number}]; taken {
					t.Fatalf("%s and %s both hold %s/%d", id, other, topic, number)
				}
				held[place{topic, number}] = id
			}
		}
	}
	return held
}

// score is less for a more even plan and, among equally even ones, for fewer moves.
func score(before, after map[place]string) int {
	loads, total := map[string]int{}, 0
	for p, id := range after {
		loads[id]++
		if former, owned := before[p]; owned && former != id {
			total++
		}
	}
	for _, load := range loads {
		total += 1000 * load * load
	}
	return total
}

func bestScore(members []assign.Member, open []place, before, after map[place]string) int {
	if len(open) == 0 {
		return score(before, after)
	}
	best := math.MaxInt
	for _, m := range members {
		if slices.Contains(m.Topics, open[0].topic) {
			after[open[0]] = m.ID
			best = min(best, bestScore(members, open[1:], before, after))
		}
	}
	return best
}

// wanted lists the partitions that have a subscriber.
func wanted(members []assign.Member, partitions map[string]int) (places []place) {
	for _, topic := range slices.Sorted(maps.Keys(partitions)) {
		if slices.ContainsFunc(members, func(m assign.Member) bool { return slices.Contains(m.Topics, topic) }) {
			for number := range partitions[topic] {
				places = append(places, place{topic, int32(number)})
			}
		}
	}
	return places
}

func checkComplete(t rapid.TB, members []assign.Member, partitions map[string]int, plan assign.Plan) {
	held, places := holders(t, plan), wanted(members, partitions)
	if len(held) != len(places) || slices.ContainsFunc(places, func(p place) bool { return held[p] == "" }) {
		t.Fatalf("the plan has %d partitions, and not just the %d wanted", len(held), len(places))
	}
	for _, m := range members {
		for topic := range plan[m.ID] {
			if !slices.Contains(m.Topics, topic) {
				t.Fatalf("%s got %s without subscribing", m.ID, topic)
			}
		}
	}
}

func TestStickyIsAsEvenAndMovesAsLittleAsTheBestOfAllPlans(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		partitions := map[string]int{}
		for _, topic := range []string{"t", "u", "v", "w"} {
			partitions[topic] = rapid.IntRange(1, 2).Draw(t, topic)
		}
		members := make([]assign.Member, rapid.IntRange(1, 4).Draw(t, "members"))
		for i := range members {
			topics := rapid.SliceOfN(rapid.StringMatching("[t-w]"), 0, 4).Draw(t, "topics")
			members[i] = assign.Member{ID: fmt.Sprint(i), Topics: topics, Owned: assign.Assignment{}}
		}
		places, before := wanted(members, partitions), map[place]string{}
		for _, p := range places {
			if i := rapid.IntRange(0, len(members)).Draw(t, "owner"); i < len(members) {
				before[p] = members[i].ID
				members[i].Owned[p.topic] = append(members[i].Owned[p.topic], p.number)
			}
		}
		plan := assign.Sticky(members, partitions)
		checkComplete(t, members, partitions, plan)
		if got, best := score(before, holders(t, plan)), bestScore(members, places, before, map[place]string{}); got != best {
			t.Fatalf("%v scores %d, and the best plan %d", plan, got, best)
		}
		if diff := cmp.Diff(plan, assign.Sticky(rapid.Permutation(members).Draw(t, "order"), partitions)); diff != "" {
			t.Fatalf("the order of members matters:\n%s", diff)
		}
	})
}

// randomGroup has members that each want a topic with the given chance.
func randomGroup(random *rand.Rand, size, topics, each int, chance float64) ([]assign.Member, map[string]int) {
	members, partitions := make([]assign.Member, size), map[string]int{}
	for i := range topics {
		topic := fmt.Sprint("topic-", i)
		partitions[topic] = each
		for j := range members {
			if members[j].ID = fmt.Sprint(j); random.Float64() < chance {
				members[j].Topics = append(members[j].Topics, topic)
			}
		}
	}
	return members, partitions
}

// rebalance takes one cooperative step, and returns the plan that it leads towards.
func rebalance(members []assign.Member, partitions map[string]int) (goal, now assign.Plan) {
	goal = assign.Sticky(members, partitions)
	now = assign.Cooperative(members, goal)
	for i := range members {
		members[i].Owned = now[members[i].ID]
	}
	return goal, now
}

func TestLargeGroupsSettleInTwoStepsWithoutSharingAPartition(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	for _, chance := range []float64{1, 0.5, 0.03} {
		all, partitions := randomGroup(random, 150, 100, 40, chance)
		_, start := rebalance(all[:100], partitions)
		members := all[20:]
		before := holders(t, start)
		maps.DeleteFunc(before, func(_ place, id string) bool {
			return !slices.ContainsFunc(members, func(m assign.Member) bool { return m.ID == id })
		})

		goal, first := rebalance(members, partitions)
		for p, id := range holders(t, first) {
			if former, owned := before[p]; owned && former != id {
				t.Fatalf("chance %v: %v went to %s while %s held it", chance, p, id, former)
			}
		}
		_, second := rebalance(members, partitions)
		checkComplete(t, members, partitions, second)
		if got, want := score(holders(t, first), holders(t, second)), score(nil, holders(t, goal)); got != want {
			t.Errorf("chance %v: the second step scores %d, want %d: as even as the goal, with no further move", chance, got, want)
		}
		held, loads := holders(t, second), map[string]int{}
		for _, id := range held {
			loads[id]++
		}
		for _, m := range members {
			for p, id := range held {
				if loads[id] > loads[m.ID]+1 && slices.Contains(m.Topics, p.topic) {
					t.Fatalf("chance %v: %s has %d with %v, which %s, with %d, could take", chance, id, loads[id], p, m.ID, loads[m.ID])
				}
			}
		}
	}
}

func BenchmarkSticky(b *testing.B) {
	for _, chance := range []float64{1, 0.5, 0.02} {
		b.Run(fmt.Sprintf("500 members, 10000 partitions, each wants %v of 500 topics", chance), func(b *testing.B) {
			members, partitions := randomGroup(rand.New(rand.NewPCG(1, 0)), 500, 500, 20, chance)
			rebalance(members[:400], partitions)
			for b.Loop() {
				assign.Sticky(members, partitions)
			}
		})
	}
}
