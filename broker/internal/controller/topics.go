package controller

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/cluster"
)

const (
	// MaxPartitions is the most partitions in a cluster, over all topics.
	MaxPartitions = 4096

	defaultReplicas = 3
	defaultMinISR   = 2
)

// CreateTopic makes a topic.
type CreateTopic struct {
	Name string
	// ID is random, and made by the proposer.
	ID         TopicID
	Partitions int
	// Replicas is 3 if 0, or as many as there are nodes.
	Replicas int
	// MinISR is 2 if 0, or as many as there are replicas.
	MinISR  int
	Unclean bool
}

// CheckTopic returns why c would be refused, or how many replicas it would get.
func (m *Image) CheckTopic(c *CreateTopic) (replicas int, err error) {
	if err := cluster.CheckTopicName(c.Name); err != nil {
		return 0, err
	}
	replicas = cmp.Or(c.Replicas, min(defaultReplicas, len(m.Brokers)))
	switch {
	case m.Topics[c.Name] != nil:
		err = fmt.Errorf("topic %q exists: %w", c.Name, kafka.TopicAlreadyExists)
	case c.Partitions < 1 || c.Partitions > MaxPartitions-m.partitions:
		err = fmt.Errorf("%d partitions were asked for, and the cluster has room for 1 to %d more, of %d in all: %w",
			c.Partitions, MaxPartitions-m.partitions, MaxPartitions, kafka.InvalidPartitionNumber)
	case replicas < 1 || replicas > len(m.Brokers):
		err = fmt.Errorf("%d replicas were asked for, and the cluster has %d nodes: %w", replicas, len(m.Brokers), kafka.InvalidReplicationFactor)
	case c.MinISR < 0 || c.MinISR > replicas:
		err = fmt.Errorf("min.insync.replicas is %d, and must be from 1 to the %d replicas: %w", c.MinISR, replicas, kafka.InvalidConfiguration)
	}
	return replicas, err
}

func (m *Image) createTopic(c *CreateTopic) error {
	if m.TopicByID(c.ID) != nil {
		return nil
	}
	replicas, err := m.CheckTopic(c)
	if err != nil {
		return err
	}
	nodes := slices.Sorted(maps.Keys(m.Brokers))
	fenced := func(node int32) bool { return !m.Live(node) }
	if live := slices.DeleteFunc(slices.Clone(nodes), fenced); len(live) >= replicas {
		nodes = live
	}
	t := &Topic{Name: c.Name, ID: c.ID, MinISR: cmp.Or(c.MinISR, min(defaultMinISR, replicas)), Partitions: make([]Partition, c.Partitions)}
	t.Unclean = c.Unclean && !t.Internal()
	for i := range t.Partitions {
		p := &t.Partitions[i]
		for r := range replicas {
			p.Replicas = append(p.Replicas, nodes[(m.partitions+i+r)%len(nodes)])
		}
		p.ISR, p.Leader = p.Replicas, p.Replicas[0]
		for _, node := range p.Replicas {
			if fenced(node) {
				p.drop(t, node)
			}
		}
	}
	m.Topics[t.Name], m.names[t.ID] = t, t.Name
	m.partitions += c.Partitions
	return nil
}
