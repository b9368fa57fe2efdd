package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	offsetsTopic = "__consumer_offsets"
	// clicksBytes is what each partition of that topic retains.
	clicksBytes = 2 * segmentBytes

	latest, earliest               = -1, -2
	readUncommitted, readCommitted = 0, 1
)

// observer asks the brokers, past all cables and through another project's client.
type observer struct {
	*kgo.Client
	options []kgo.Opt
}

type topicPartition struct {
	topic  string
	number int32
}

func (p topicPartition) String() string { return fmt.Sprintf("%s/%d", p.topic, p.number) }

type offsets map[topicPartition]int64

func newObserver(addrs []string) (*observer, error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(addrs...), kgo.MetadataMinAge(100 * time.Millisecond), kgo.RequestRetries(2),
		kgo.Dialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
			if !slices.Contains(addrs, addr) {
				return nil, fmt.Errorf("%q is no broker of this run", addr)
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		}),
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, err
	}
	return &observer{client, options}, nil
}

func (o *observer) create(ctx context.Context, name string) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: nodes}
	if name == clicksTopic {
		topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.bytes", Value: new(fmt.Sprint(clicksBytes))}}
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = append(req.Topics, topic)
	resp, err := req.RequestWith(ctx, o)
	if err == nil {
		err = kerr.ErrorForCode(resp.Topics[0].ErrorCode)
	}
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("topic %s cannot be created: %w", name, err)
	}
	return nil
}

// inSync demands of each node that it sees all replicas of all partitions in sync.
func (o *observer) inSync(ctx context.Context) error {
	for i, node := range o.SeedBrokers() {
		resp, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, node)
		if err != nil {
			return fmt.Errorf("node %d does not answer: %w", i+1, err)
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if p.Leader < 0 || len(p.ISR) < nodes {
					return fmt.Errorf("node %d sees %s/%d with leader %d and in-sync replicas %v", i+1, *t.Topic, p.Partition, p.Leader, p.ISR)
				}
			}
		}
	}
	return nil
}

func (o *observer) list(ctx context.Context, at int64, isolation int8, topics ...string) (offsets, error) {
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = isolation
	for _, name := range topics {
		topic := kmsg.ListOffsetsRequestTopic{Topic: name}
		for number := range int32(partitions) {
			topic.Partitions = append(topic.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: number, CurrentLeaderEpoch: -1, Timestamp: at})
		}
		req.Topics = append(req.Topics, topic)
	}
	resp, err := req.RequestWith(ctx, o)
	if err != nil {
		return nil, fmt.Errorf("offsets cannot be listed: %w", err)
	}
	found := offsets{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, fmt.Errorf("%s/%d lists no offset: %w", t.Topic, p.Partition, err)
			}
			found[topicPartition{t.Topic, p.Partition}] = p.Offset
		}
	}
	if len(found) != len(topics)*partitions {
		return nil, fmt.Errorf("the offsets of %v are listed as %v", topics, found)
	}
	return found, nil
}

// committed asks the group's coordinator, or the given node. An offset is -1 if there is none.
func committed(ctx context.Context, from kmsg.Requestor, group role) (offsets, error) {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group = string(group)
	wanted := kmsg.NewOffsetFetchRequestGroup()
	wanted.Group = req.Group
	numbers := make([]int32, partitions)
	for i := range numbers {
		numbers[i] = int32(i)
	}
	for _, topic := range group.topics() {
		wanted.Topics = append(wanted.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: topic, Partitions: numbers})
	}
	req.Groups = append(req.Groups, wanted)
	resp, err := req.RequestWith(ctx, from)
	if err != nil {
		return nil, fmt.Errorf("group %s tells no offsets: %w", group, err)
	}
	found := offsets{}
	for _, g := range resp.Groups {
		err = errors.Join(err, kerr.ErrorForCode(g.ErrorCode))
		for _, t := range g.Topics {
			for _, p := range t.Partitions {
				err = errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
				found[topicPartition{t.Topic, p.Partition}] = p.Offset
			}
		}
	}
	if err != nil || len(found) != len(group.topics())*partitions {
		return nil, errors.Join(fmt.Errorf("group %s tells the offsets %v", group, found), err)
	}
	return found, nil
}

// era adds up the leader epochs of the offsets topic as a node knows them. A node
// whose era is behind may still answer for groups that it has lost, as in Kafka.
func era(ctx context.Context, node *kgo.Broker) (sum int, err error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: new(offsetsTopic)}}
	resp, err := req.RequestWith(ctx, node)
	if err != nil {
		return 0, err
	}
	for _, t := range resp.Topics {
		err = errors.Join(err, kerr.ErrorForCode(t.ErrorCode))
		for _, p := range t.Partitions {
			sum += int(p.LeaderEpoch)
		}
	}
	return sum, err
}
