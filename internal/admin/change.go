package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/internal/wire"
)

const (
	// changeMillis is how long the cluster may take over a change, which several nodes must agree to.
	changeMillis = 20_000
	// spreadPatience is how long a change that has been made may take to reach every node.
	spreadPatience = 5 * time.Second
)

// ErrUnconfirmed means that a change was asked for, and may have been made or be made later.
var ErrUnconfirmed = errors.New("the cluster has not confirmed the change, but may have made it, or make it yet")

// NewTopic is a topic to be created.
type NewTopic struct {
	Name       string
	Partitions int32
	Replicas   int16 // 0 for the cluster's default
	Settings   map[string]string
}

// CreateTopic returns once the nodes know of the topic. If there is one of that name, the error wraps kafka.TopicAlreadyExists.
func (c *Client) CreateTopic(ctx context.Context, t NewTopic) error {
	if err := cluster.CheckTopicName(t.Name); err != nil {
		return err
	}
	topic := kmsg.CreateTopicsRequestTopic{Topic: t.Name, NumPartitions: t.Partitions, ReplicationFactor: cmp.Or(t.Replicas, -1)}
	for _, name := range slices.Sorted(maps.Keys(t.Settings)) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: new(t.Settings[name])})
	}
	req := &kmsg.CreateTopicsRequest{TimeoutMillis: changeMillis, Topics: []kmsg.CreateTopicsRequestTopic{topic}}
	err := c.change(ctx, func(controller kmsg.Requestor) error {
		resp, err := req.RequestWith(ctx, controller)
		if err != nil || len(resp.Topics) != 1 {
			return cmp.Or(err, wire.ErrMalformed)
		}
		return wire.Refusal(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	}, hasPartitions(t.Name, t.Partitions))
	return wrap(err, "create", t.Name)
}

// GrowTopic adds partitions until there are total. Most keys then belong to another partition.
func (c *Client) GrowTopic(ctx context.Context, name string, total int32) error {
	req := &kmsg.CreatePartitionsRequest{TimeoutMillis: changeMillis, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: total}}}
	err := c.change(ctx, func(controller kmsg.Requestor) error {
		resp, err := req.RequestWith(ctx, controller)
		if err != nil || len(resp.Topics) != 1 {
			return cmp.Or(err, wire.ErrMalformed)
		}
		return wire.Refusal(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	}, hasPartitions(name, total))
	return wrap(err, "add partitions to", name)
}

// DeleteTopic deletes its messages too, and the groups' offsets in it.
func (c *Client) DeleteTopic(ctx context.Context, name string) error {
	req := &kmsg.DeleteTopicsRequest{TimeoutMillis: changeMillis, TopicNames: []string{name}}
	err := c.change(ctx, func(controller kmsg.Requestor) error {
		resp, err := req.RequestWith(ctx, controller)
		if err != nil || len(resp.Topics) != 1 {
			return cmp.Or(err, wire.ErrMalformed)
		}
		return wire.Refusal(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	}, hasPartitions(name, 0))
	return wrap(err, "delete", name)
}

// ChangeSettings sets some of a topic's settings and returns others to their defaults, all or none.
func (c *Client) ChangeSettings(ctx context.Context, topic string, set map[string]string, unset []string) error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	for _, name := range slices.Sorted(maps.Keys(set)) {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: new(set[name])})
	}
	for _, name := range unset {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete})
	}
	req := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
	err := c.change(ctx, func(controller kmsg.Requestor) error {
		resp, err := req.RequestWith(ctx, controller)
		if err != nil || len(resp.Resources) != 1 {
			return cmp.Or(err, wire.ErrMalformed)
		}
		return wire.Refusal(resp.Resources[0].ErrorCode, resp.Resources[0].ErrorMessage)
	}, func(ctx context.Context, n node) (bool, error) {
		now, err := readSettings(ctx, n, kmsg.ConfigResourceTypeTopic, topic)
		return !slices.ContainsFunc(resource.Configs, func(c kmsg.IncrementalAlterConfigsRequestResourceConfig) bool {
			return now[c.Name].Own != (c.Value != nil) || c.Value != nil && !strings.EqualFold(now[c.Name].Value, *c.Value)
		}), err
	})
	return wrap(err, "change the settings of", topic)
}

func wrap(err error, doing, topic string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s topic %q: %w", doing, topic, err)
}

// sign tells whether a node has heard of a change.
type sign func(context.Context, node) (bool, error)

// hasPartitions takes 0 for a topic that does not exist.
func hasPartitions(topic string, count int32) sign {
	return func(ctx context.Context, n node) (bool, error) {
		resp, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}).RequestWith(ctx, n)
		if err != nil || len(resp.Topics) != 1 {
			return false, cmp.Or(err, wire.ErrMalformed)
		}
		partitions := resp.Topics[0].Partitions
		leaderless := slices.ContainsFunc(partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader == cluster.NoLeader })
		return len(partitions) == int(count) && !leaderless, nil
	}
}

// change repeats send only while it has surely had no effect, lest it mistake its own work for another's.
// Then it gives the nodes a while to hear of the change, so that the next command finds it on whichever it asks.
func (c *Client) change(ctx context.Context, send func(controller kmsg.Requestor) error, heard sign) error {
	var meta *kmsg.MetadataResponse
	var outcome error
	err := c.persist(ctx, func() (err error) {
		if meta, err = c.cluster.Metadata(ctx, []string{}); err != nil {
			return err
		}
		conn, err := c.cluster.Dial(ctx, meta.ControllerID)
		if err != nil {
			return err
		}
		defer conn.Close()
		if outcome = send(conn); errors.Is(outcome, kafka.NotController) || errors.Is(outcome, wire.ErrNotSent) {
			return outcome
		}
		return nil
	})
	if _, refused := errors.AsType[kafka.Error](outcome); err == nil && outcome != nil && (!refused || errors.Is(outcome, kafka.RequestTimedOut)) {
		return fmt.Errorf("%w: %w", ErrUnconfirmed, outcome)
	}
	if err = cmp.Or(err, outcome); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, spreadPatience)
	defer cancel()
	var waiting sync.WaitGroup
	for _, b := range meta.Brokers {
		waiting.Go(func() {
			for pause := retry.New(5*time.Millisecond, 200*time.Millisecond); ; {
				if has, err := heard(ctx, node{c, b.NodeID}); has || err != nil || pause.Wait(ctx) != nil {
					return
				}
			}
		})
	}
	waiting.Wait()
	return nil
}
