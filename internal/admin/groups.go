package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/wire"
)

// groupsAtOnce is how many groups are being described at any time.
const groupsAtOnce = 8

// Group is a consumer group and how far it has come.
type Group struct {
	Name        string   `json:"name"`
	State       string   `json:"state"` // Kafka's word: Empty, Stable, PreparingRebalance, ...
	Assignor    string   `json:"assignor"`
	Coordinator int32    `json:"coordinator"`
	Members     []Member `json:"members"` // by id
	// Offsets has every partition of the topics in which it has an offset or an assignment, by topic and number.
	Offsets []GroupOffset `json:"offsets"`
	// Lag is the sum of the partitions' lags, or Unknown if one of them is.
	Lag int64 `json:"lag"`
}

// Member is a consumer in a group. Its client chooses the text.
type Member struct {
	ID         string             `json:"id"`
	InstanceID string             `json:"instance_id,omitempty"`
	ClientID   string             `json:"client_id"`
	Host       string             `json:"host"`
	Assigned   map[string][]int32 `json:"assigned"` // partitions by topic
}

// GroupNames returns the names in order. If a node does not answer, it returns those of the others, and an error.
func (c *Client) GroupNames(ctx context.Context) ([]string, error) {
	meta, err := c.cluster.Metadata(ctx, []string{})
	if err != nil {
		return nil, err
	}
	names := []string{}
	for _, b := range meta.Brokers {
		resp, failure := new(kmsg.ListGroupsRequest).RequestWith(ctx, node{c, b.NodeID})
		if failure == nil {
			failure = wire.Error(resp.ErrorCode)
			for _, g := range resp.Groups {
				names = append(names, g.Group)
			}
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("list the groups of node %d: %w", b.NodeID, failure))
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// Groups describes all groups, by name. With an error it still returns those that it could describe.
func (c *Client) Groups(ctx context.Context) ([]Group, error) {
	names, unlisted := c.GroupNames(ctx)
	groups, failures := make([]Group, len(names)), make([]error, len(names))
	var describing errgroup.Group
	describing.SetLimit(groupsAtOnce)
	for i, name := range names {
		describing.Go(func() error {
			if groups[i], failures[i] = c.group(ctx, name); errors.Is(failures[i], kafka.GroupIdNotFound) { // gone since
				failures[i] = nil
			}
			return nil
		})
	}
	_ = describing.Wait() // the errors are in failures
	groups = slices.DeleteFunc(groups, func(g Group) bool { return g.State == "" })
	return groups, errors.Join(unlisted, errors.Join(failures...), c.measureLag(ctx, groups))
}

// Group describes one group. If there is none of that name, the error wraps kafka.GroupIdNotFound.
func (c *Client) Group(ctx context.Context, name string) (Group, error) {
	g, err := c.group(ctx, name)
	if err != nil {
		return Group{}, err
	}
	groups := []Group{g}
	err = c.measureLag(ctx, groups)
	return groups[0], err
}

// group leaves out the lag.
func (c *Client) group(ctx context.Context, name string) (Group, error) {
	var g Group
	err := c.withCoordinator(ctx, name, func(coordinator node) (err error) {
		if g, err = describeGroup(ctx, coordinator, name); err == nil {
			g.Offsets, err = fetchOffsets(ctx, coordinator, g)
		}
		if err == nil && g.State == "Dead" { // Kafka says so too of a group that uses its newer protocol
			err = kafka.GroupIdNotFound
			if len(g.Offsets) > 0 {
				g.State, err = "Unknown", nil
			}
		}
		return err
	})
	if err != nil {
		return Group{}, fmt.Errorf("group %q: %w", name, err)
	}
	return g, nil
}

func describeGroup(ctx context.Context, coordinator node, name string) (Group, error) {
	resp, err := (&kmsg.DescribeGroupsRequest{Groups: []string{name}}).RequestWith(ctx, coordinator)
	if err != nil {
		return Group{}, err
	}
	if len(resp.Groups) != 1 {
		return Group{}, wire.ErrMalformed
	}
	answer := resp.Groups[0]
	g := Group{Name: name, State: answer.State, Assignor: answer.Protocol, Coordinator: coordinator.id, Members: []Member{}, Lag: Unknown}
	for _, m := range answer.Members {
		member := Member{ID: m.MemberID, InstanceID: text(m.InstanceID), ClientID: m.ClientID, Host: m.ClientHost, Assigned: map[string][]int32{}}
		var assignment kmsg.ConsumerMemberAssignment
		if answer.ProtocolType == "consumer" && assignment.ReadFrom(m.MemberAssignment) == nil { // it has none during a rebalance
			for _, t := range assignment.Topics {
				member.Assigned[t.Topic] = slices.Sorted(slices.Values(t.Partitions))
			}
		}
		g.Members = append(g.Members, member)
	}
	slices.SortFunc(g.Members, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	return g, wire.Error(answer.ErrorCode)
}
