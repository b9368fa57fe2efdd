package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	partitions  = 6
	adminMillis = 30_000
)

// topic has three replicas of each partition.
type topic struct {
	*cluster
	name       string
	partitions int32
}

// createTopic returns once the cluster has accepted it.
func (c *cluster) createTopic(ctx context.Context, partitions int32) (topic, error) {
	t := topic{c, "bench-" + rand.Text()[:8], partitions}
	request := kmsg.CreateTopicsRequest{
		Topics: []kmsg.CreateTopicsRequestTopic{{Topic: t.name, NumPartitions: partitions, ReplicationFactor: nodeCount}}, TimeoutMillis: adminMillis,
	}
	return t, await(ctx, c.crashed, func() error {
		response, err := request.RequestWith(ctx, c.admin)
		if err != nil || response.Topics[0].ErrorCode == kerr.TopicAlreadyExists.Code {
			return err
		}
		return kerr.ErrorForCode(response.Topics[0].ErrorCode)
	})
}

// newTopic returns once every partition is served.
func (c *cluster) newTopic(ctx context.Context) (topic, error) {
	t, err := c.createTopic(ctx, partitions)
	if err == nil {
		_, err = t.length(ctx)
	}
	return t, err
}

// withTopic lends f a new topic.
func (c *cluster) withTopic(ctx context.Context, f func(topic) ([]float64, error)) ([]float64, error) {
	t, err := c.newTopic(ctx)
	if err != nil {
		return nil, err
	}
	figures, err := f(t)
	if err != nil {
		return nil, errors.Join(err, c.crashed())
	}
	request := kmsg.DeleteTopicsRequest{TopicNames: []string{t.name}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &t.name}}, TimeoutMillis: adminMillis}
	response, err := request.RequestWith(ctx, c.admin)
	if err != nil {
		return nil, err
	}
	return figures, kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

// length is how many records the brokers hold.
func (t topic) length(ctx context.Context) (total int, err error) {
	const latest = -1
	asked := kmsg.ListOffsetsRequestTopic{Topic: t.name}
	for p := range t.partitions {
		asked.Partitions = append(asked.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p, Timestamp: latest, CurrentLeaderEpoch: -1})
	}
	err = await(ctx, t.crashed, func() error {
		request := kmsg.NewPtrListOffsetsRequest()
		request.Topics, total = []kmsg.ListOffsetsRequestTopic{asked}, 0
		response, err := request.RequestWith(ctx, t.admin)
		if err != nil {
			return err
		}
		for _, answer := range response.Topics {
			for _, p := range answer.Partitions {
				total, err = total+int(p.Offset), errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
		return err
	})
	return total, err
}

// checkCommitted fails unless the group has committed the whole topic, and nothing else.
func (t topic) checkCommitted(ctx context.Context, group string) error {
	want, err := t.length(ctx)
	if err != nil {
		return err
	}
	request := kmsg.OffsetFetchRequest{Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
	response, err := request.RequestWith(ctx, t.admin)
	if err != nil {
		return err
	}
	got := 0
	for _, g := range response.Groups {
		for _, answer := range g.Topics {
			for _, p := range answer.Partitions {
				got += max(int(p.Offset), 0)
			}
		}
	}
	if got != want {
		return fmt.Errorf("%w: the group has committed %d records of %d", errWrongWork, got, want)
	}
	return nil
}
