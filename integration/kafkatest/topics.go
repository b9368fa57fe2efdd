package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// adminMillis is how long a node may work on one request.
const adminMillis = 15_000

// change repeats a request until it succeeds. A try that seemed to fail may have
// worked, so a later one may also end with the refusal done.
func change(t testing.TB, what string, done *kerr.Error, try func(ctx context.Context) error) {
	t.Helper()
	repeated := false
	await(t, what, func(ctx context.Context) error {
		err := try(ctx)
		if errors.Is(err, done) {
			if repeated {
				return nil
			}
			t.Fatalf("waiting for %s: %v", what, err)
		}
		repeated = true
		return err
	})
}

func refusal(code int16, message *string) error {
	if code != 0 && message != nil {
		return fmt.Errorf("%s: %w", *message, kerr.ErrorForCode(code))
	}
	return kerr.ErrorForCode(code)
}

func (c *client) Topic(t testing.TB, partitions int, settings ...string) string {
	t.Helper()
	name := c.Name(t)
	c.CreateTopic(t, name, partitions, settings...)
	return name
}

func (c *client) CreateTopic(t testing.TB, name string, partitions int, settings ...string) {
	t.Helper()
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: nodeCount}
	for _, setting := range settings {
		key, value, ok := strings.Cut(setting, "=")
		if !ok {
			t.Fatalf("the topic setting %q is not name=value", setting)
		}
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	req := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}, TimeoutMillis: adminMillis}
	change(t, "the creation of "+name, kerr.TopicAlreadyExists, func(ctx context.Context) error {
		resp, err := req.RequestWith(ctx, c.nextNode())
		if err != nil {
			return err
		}
		return refusal(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	})
	c.mu.Lock()
	c.created = append(c.created, name)
	c.mu.Unlock()
	c.awaitPartitions(t, name, partitions)
}

func (c *client) AddPartitions(t testing.TB, topic string, total int) {
	t.Helper()
	req := &kmsg.CreatePartitionsRequest{
		Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: int32(total)}}, TimeoutMillis: adminMillis,
	}
	change(t, "more partitions of "+topic, kerr.InvalidPartitions, func(ctx context.Context) error {
		resp, err := req.RequestWith(ctx, c.nextNode())
		if err != nil {
			return err
		}
		return refusal(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	})
	c.awaitPartitions(t, topic, total)
}

func (c *client) awaitPartitions(t testing.TB, topic string, partitions int) {
	t.Helper()
	for partition := range partitions {
		c.Leader(t, topic, partition)
	}
}

func (c *client) DeleteTopic(t testing.TB, name string) {
	t.Helper()
	c.deleteTopic(t, name)
	for _, node := range c.live() {
		await(t, fmt.Sprintf("node %d to forget %s", node, name), func(ctx context.Context) error {
			resp, err := c.metadata(ctx, node, name)
			if err == nil && resp.Topics[0].ErrorCode != kerr.UnknownTopicOrPartition.Code {
				return errors.New("it still knows the topic")
			}
			return err
		})
	}
}

func (c *client) deleteTopic(t testing.TB, name string) {
	t.Helper()
	req := &kmsg.DeleteTopicsRequest{TopicNames: []string{name}, TimeoutMillis: adminMillis}
	change(t, "the deletion of "+name, kerr.UnknownTopicOrPartition, func(ctx context.Context) error {
		resp, err := req.RequestWith(ctx, c.nextNode())
		if err != nil {
			return err
		}
		return refusal(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	})
}

// deleteOwnTopics is for when the test has ended and all nodes are up.
func (c *client) deleteOwnTopics(t testing.TB) {
	t.Helper()
	var known *kmsg.MetadataResponse
	await(t, "the list of topics", func(ctx context.Context) (err error) {
		known, err = c.metadata(ctx, 1)
		return err
	})
	for _, topic := range known.Topics {
		if name := *topic.Topic; strings.Contains(name, c.prefix) || slices.Contains(c.created, name) {
			c.deleteTopic(t, name)
		}
	}
}

func (c *client) DeleteRecords(t testing.TB, topic string, partition int, before int64) {
	t.Helper()
	req := &kmsg.DeleteRecordsRequest{TimeoutMillis: adminMillis, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: int32(partition), Offset: before}},
	}}}
	await(t, fmt.Sprintf("the deletion of records from partition %d of %s", partition, topic), func(ctx context.Context) error {
		leader, err := c.leader(ctx, topic, partition)
		if err != nil {
			return err
		}
		resp, err := req.RequestWith(ctx, c.node(leader))
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
	})
}
