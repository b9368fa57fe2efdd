package group

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer/assign"
)

// The strategies, under the names that Java's client gives them.
const (
	Range             = "range"
	RoundRobin        = "roundrobin"
	Sticky            = "sticky"
	CooperativeSticky = "cooperative-sticky"
)

// candidate is a member as its leader sees it.
type candidate struct {
	subscription
	id       string
	instance *string
}

// lead divides the partitions, and returns the topics that it found.
func (m *Member) lead(ctx context.Context, strategy string, joined []kmsg.JoinGroupResponseMember) (map[string]share, topicViews, error) {
	candidates := make([]candidate, len(joined))
	var topics []string
	for i, j := range joined {
		s, err := decodeSubscription(strategy, j.ProtocolMetadata)
		if err != nil {
			m.config.Logger.Warn("a member gets no partitions, as its subscription cannot be read", "member", j.MemberID, "error", err)
		}
		candidates[i] = candidate{s, j.MemberID, j.InstanceID}
		topics = append(topics, s.topics...)
	}
	slices.Sort(topics)
	views, err := m.viewTopics(ctx, slices.Compact(topics))
	return divide(strategy, candidates, views.counts()), views, err
}

// divide returns each member's share by its id.
func divide(strategy string, candidates []candidate, counts map[string]int) map[string]share {
	members := make([]assign.Member, len(candidates))
	for i, c := range candidates {
		members[i] = assign.Member{ID: c.rank(), Topics: c.topics, Owned: c.owned, Generation: c.generation}
	}
	var plan assign.Plan
	switch {
	case strategy == CooperativeSticky:
		plan = assign.Cooperative(members, assign.Sticky(members, counts))
	case slices.ContainsFunc(candidates, func(c candidate) bool { return c.working }):
		// The group has just fallen back to an eager strategy, which its members
		// could not know when they joined. Nobody gets anything until they have stopped.
	case strategy == Sticky:
		plan = assign.Sticky(members, counts)
	case strategy == RoundRobin:
		plan = assign.RoundRobin(members, counts)
	default:
		plan = assign.Range(members, counts)
	}
	shares := make(map[string]share, len(candidates))
	for _, c := range candidates {
		s := share{partitions: flatten(plan[c.rank()])}
		s.handOver = c.working || strategy == CooperativeSticky && len(without(flatten(c.owned), s.partitions)) > 0
		shares[c.id] = s
	}
	return shares
}

// rank orders members as Java's client does: static ones first, by instance id,
// so that a new member id moves none of their partitions.
func (c candidate) rank() string {
	if c.instance != nil {
		return "0" + *c.instance
	}
	return "1" + c.id
}
