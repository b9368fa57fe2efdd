package admin

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

// Setting is the value in force of what Kafka calls a config. That of a secret is empty.
type Setting struct {
	Value string `json:"value"`
	Own   bool   `json:"own"` // set on this very topic, not taken from a default
}

// TopicSettings returns all of a topic's settings, by name.
func (c *Client) TopicSettings(ctx context.Context, topic string) (map[string]Setting, error) {
	settings, err := c.settings(ctx, c.cluster, kmsg.ConfigResourceTypeTopic, topic)
	if err != nil {
		return nil, fmt.Errorf("read the settings of topic %q: %w", topic, err)
	}
	return settings, nil
}

// NodeSettings returns all the settings of a node that Cluster has named.
func (c *Client) NodeSettings(ctx context.Context, id int32) (map[string]Setting, error) {
	settings, err := c.settings(ctx, node{c, id}, kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(id)))
	if err != nil {
		return nil, fmt.Errorf("read the settings of node %d: %w", id, err)
	}
	return settings, nil
}

func (c *Client) settings(ctx context.Context, of kmsg.Requestor, kind kmsg.ConfigResourceType, name string) (settings map[string]Setting, err error) {
	err = c.persist(ctx, func() (err error) {
		settings, err = readSettings(ctx, of, kind, name)
		return err
	})
	return settings, err
}

func readSettings(ctx context.Context, of kmsg.Requestor, kind kmsg.ConfigResourceType, name string) (map[string]Setting, error) {
	req := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}
	resp, err := req.RequestWith(ctx, of)
	if err != nil || len(resp.Resources) != 1 {
		return nil, cmp.Or(err, wire.ErrMalformed)
	}
	answer, settings := resp.Resources[0], map[string]Setting{}
	for _, s := range answer.Configs {
		settings[s.Name] = Setting{Value: text(s.Value), Own: s.Source == kmsg.ConfigSourceDynamicTopicConfig}
	}
	return settings, wire.Refusal(answer.ErrorCode, answer.ErrorMessage)
}
