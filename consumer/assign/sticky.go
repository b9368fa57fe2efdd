package assign

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// Sticky serves Kafka's "sticky" and, followed by Cooperative, its
// "cooperative-sticky" strategy. Of all plans that are as even as the
// subscriptions allow, it gives one that takes the fewest partitions from their
// owners. Claims to partitions that are gone, or to topics that the member no
// longer subscribes to, count for nothing.
func Sticky(members []Member, partitions map[string]int) Plan {
	g := newGroup(members)
	pools := g.pools(partitions)
	claims := settleClaims(g.members)
	for _, p := range pools {
		p.sortOut(claims)
	}
	setQuotas(len(g.members), pools)
	for _, p := range pools {
		p.deal(g)
	}
	for _, share := range g.plan {
		for _, numbers := range share {
			slices.Sort(numbers)
		}
	}
	return g.plan
}

// pool is the partitions of all topics that have the same subscribers. Any of
// them is as good as another, so only their number needs to be decided.
type pool struct {
	partitions []partition
	free       []partition
	seats      []seat // by ascending member
}

// seat is one subscriber's part in a pool.
type seat struct {
	member int
	owned  []partition
	quota  int
}

func (g *group) pools(partitions map[string]int) []*pool {
	var pools []*pool
	bySubscribers := map[string]*pool{}
	for _, topic := range g.topics() {
		var key []byte
		for _, member := range g.subscribers[topic] {
			key = binary.AppendUvarint(key, uint64(member))
		}
		p := bySubscribers[string(key)]
		if p == nil {
			p = &pool{}
			for _, member := range g.subscribers[topic] {
				p.seats = append(p.seats, seat{member: member})
			}
			bySubscribers[string(key)], pools = p, append(pools, p)
		}
		for number := range partitions[topic] {
			p.partitions = append(p.partitions, partition{topic, int32(number)})
		}
	}
	return pools
}

// sortOut files each partition as free or under its owner.
func (p *pool) sortOut(claims map[partition]claim) {
	for _, part := range p.partitions {
		c, claimed := claims[part]
		i, seated := slices.BinarySearchFunc(p.seats, c.member, func(s seat, member int) int { return cmp.Compare(s.member, member) })
		if claimed && seated {
			p.seats[i].owned = append(p.seats[i].owned, part)
		} else {
			p.free = append(p.free, part)
		}
	}
}

// deal fills the quotas. Owners give up their highest numbers, and the rest goes
// round one at a time, so that each topic is spread over the members too.
func (p *pool) deal(g *group) {
	var waiting []*seat
	for i := range p.seats {
		s := &p.seats[i]
		slices.SortStableFunc(s.owned, func(a, b partition) int { return cmp.Compare(a.number, b.number) })
		kept := min(len(s.owned), s.quota)
		for _, part := range s.owned[:kept] {
			g.give(s.member, part)
		}
		p.free = append(p.free, s.owned[kept:]...)
		if s.quota -= kept; s.quota > 0 {
			waiting = append(waiting, s)
		}
	}
	slices.SortStableFunc(p.free, func(a, b partition) int { return cmp.Compare(a.topic, b.topic) })
	for _, part := range p.free {
		s := waiting[0]
		g.give(s.member, part)
		waiting = waiting[1:]
		if s.quota--; s.quota > 0 {
			waiting = append(waiting, s)
		}
	}
}
