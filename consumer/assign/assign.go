// Package assign divides partitions among the members of a consumer group. Its
// functions are pure, and their results do not depend on the order of members.
package assign

import "slices"

// Member is one consumer of a group. No two have the same ID.
type Member struct {
	ID     string
	Topics []string
}

// Assignment is what one member gets: ascending partition numbers by topic.
type Assignment map[string][]int32

// Plan holds an Assignment, perhaps empty, for the ID of every member.
type Plan map[string]Assignment

// Range is Kafka's "range" strategy. Each topic is cut into consecutive
// stretches, one for each of its subscribers in the order of their IDs, and the
// first subscribers take one more partition where the division is uneven.
//
// partitions gives the number of partitions by topic. Other topics are left out.
func Range(members []Member, partitions map[string]int) Plan {
	plan := make(Plan, len(members))
	subscribers := map[string][]string{}
	for _, m := range members {
		plan[m.ID] = Assignment{}
		for _, topic := range m.Topics {
			subscribers[topic] = append(subscribers[topic], m.ID)
		}
	}
	for topic, ids := range subscribers {
		slices.Sort(ids)
		ids = slices.Compact(ids)
		next, left := int32(0), partitions[topic]
		for i, id := range ids {
			waiting := len(ids) - i
			for range (left + waiting - 1) / waiting {
				plan[id][topic] = append(plan[id][topic], next)
				next++
				left--
			}
		}
	}
	return plan
}
