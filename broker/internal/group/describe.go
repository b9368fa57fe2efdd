package group

import (
	"errors"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Summary is a group in a list.
type Summary struct {
	ID string
	// State is one of Kafka's names.
	State        string
	ProtocolType string
}

// Description is a group in full. Protocol, subscriptions and assignments show only while it is stable.
type Description struct {
	Summary
	Protocol string
	Members  []kmsg.DescribeGroupsResponseGroupMember
}

func (g *entry) summary() Summary {
	state := "CompletingRebalance"
	switch {
	case g.phase == joining:
		state = "PreparingRebalance"
	case g.vacant():
		state = "Empty"
	case g.phase == stable:
		state = "Stable"
	}
	return Summary{g.id, state, g.protocolType}
}

// List returns the groups that this node coordinates, or an error while it loads any.
func (c *Coordinator) List() (found []Summary, err error) {
	for i := range c.shards {
		if found, err = c.shards[i].appendGroups(found); err != nil && !errors.Is(err, kafka.NotCoordinatorForGroup) {
			return nil, err
		}
	}
	return found, nil
}

func (s *shard) appendGroups(found []Summary) ([]Summary, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.ready(time.Now())
	if err != nil {
		return found, err
	}
	for _, g := range t.groups {
		found = append(found, g.summary())
	}
	return found, nil
}

// Describe fails with kafka.GroupIdNotFound if there is no such group.
func (c *Coordinator) Describe(id string) (d Description, err error) {
	err = c.with(id, func(_ *shard, g *entry, _ time.Time) error {
		if !g.listed {
			return kafka.GroupIdNotFound
		}
		d.Summary = g.summary()
		for _, m := range g.ordered() {
			member := kmsg.DescribeGroupsResponseGroupMember{MemberID: m.id, InstanceID: m.instance, ClientID: m.clientID, ClientHost: m.clientHost}
			if g.phase == stable {
				member.ProtocolMetadata, _ = m.subscription(g.protocol)
				d.Protocol, member.MemberAssignment = g.protocol, m.assignment
			}
			d.Members = append(d.Members, member)
		}
		return nil
	})
	return d, err
}
