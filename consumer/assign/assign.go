// Package assign divides partitions among the members of a consumer group. Its
// functions are pure, and their results do not depend on the order of members.
//
// Package consumer calls them for the Strategies in its Config. Call them yourself
// to predict an assignment; a consumer takes no strategy of your own.
//
// Each strategy takes the number of partitions by topic. Other topics are left out.
package assign

import (
	"cmp"
	"maps"
	"slices"
)

// Member is one consumer of a group. No two have the same ID.
type Member struct {
	ID     string
	Topics []string

	// Owned is what the member says it holds, and Generation is the one in
	// which it got that. Of two claims to a partition the later generation's
	// stands; of two equal ones, neither. Only Sticky and Cooperative read them.
	Owned      Assignment
	Generation int32
}

// Assignment is what one member gets: ascending partition numbers by topic.
type Assignment map[string][]int32

// Plan holds an Assignment, perhaps empty, for the ID of every member.
type Plan map[string]Assignment

// Range is Kafka's "range" strategy. Each topic is cut into consecutive
// stretches, one for each of its subscribers in the order of their IDs, and the
// first subscribers take one more partition where the division is uneven.
func Range(members []Member, partitions map[string]int) Plan {
	g := newGroup(members)
	for topic, subscribers := range g.subscribers {
		next, left := int32(0), partitions[topic]
		for i, member := range subscribers {
			waiting := len(subscribers) - i
			for range (left + waiting - 1) / waiting {
				g.give(member, partition{topic, next})
				next++
				left--
			}
		}
	}
	return g.plan
}

// RoundRobin is Kafka's "roundrobin" strategy. All partitions, by topic name
// and number, are dealt in turn to the members in the order of their IDs. A
// member that does not subscribe to the topic misses its turn.
func RoundRobin(members []Member, partitions map[string]int) Plan {
	g := newGroup(members)
	turn := 0
	for _, topic := range g.topics() {
		subscribers := g.subscribers[topic]
		first, _ := slices.BinarySearch(subscribers, turn)
		for number := range partitions[topic] {
			member := subscribers[(first+number)%len(subscribers)]
			g.give(member, partition{topic, int32(number)})
			turn = member + 1
		}
	}
	return g.plan
}

type partition struct {
	topic  string
	number int32
}

// group is a plan in the making. It knows members by their place in the order of IDs.
type group struct {
	members     []Member
	subscribers map[string][]int // ascending, by topic
	plan        Plan
}

func newGroup(members []Member) *group {
	g := &group{members: slices.Clone(members), subscribers: map[string][]int{}, plan: make(Plan, len(members))}
	slices.SortFunc(g.members, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	for i, m := range g.members {
		g.plan[m.ID] = Assignment{}
		for _, topic := range m.Topics {
			if known := g.subscribers[topic]; len(known) == 0 || known[len(known)-1] != i {
				g.subscribers[topic] = append(known, i)
			}
		}
	}
	return g
}

func (g *group) topics() []string { return slices.Sorted(maps.Keys(g.subscribers)) }

func (g *group) give(member int, p partition) {
	share := g.plan[g.members[member].ID]
	share[p.topic] = append(share[p.topic], p.number)
}
