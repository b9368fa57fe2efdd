package assign

// Cooperative returns plan without the partitions that another member still
// owns, so that no two work on one at once (KIP-429). The owner sees that it has
// lost them, lets go and joins again; the next plan then hands them on.
func Cooperative(members []Member, plan Plan) Plan {
	claims := settleClaims(members)
	now := make(Plan, len(plan))
	for id, share := range plan {
		now[id] = Assignment{}
		for topic, numbers := range share {
			for _, number := range numbers {
				c, claimed := claims[partition{topic, number}]
				if !claimed || c.member != disputed && members[c.member].ID == id {
					now[id][topic] = append(now[id][topic], number)
				}
			}
		}
	}
	return now
}

// claim is the strongest claim to a partition.
type claim struct {
	member     int // an index, or disputed
	generation int32
}

const disputed = -1

func settleClaims(members []Member) map[partition]claim {
	claims := map[partition]claim{}
	for i, m := range members {
		for topic, numbers := range m.Owned {
			for _, number := range numbers {
				p := partition{topic, number}
				switch rival, claimed := claims[p]; {
				case !claimed || rival.generation < m.Generation:
					claims[p] = claim{i, m.Generation}
				case rival.generation == m.Generation && rival.member != i:
					claims[p] = claim{disputed, m.Generation}
				}
			}
		}
	}
	return claims
}
