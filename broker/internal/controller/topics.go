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
	Settings Settings
}

// CheckTopic returns why c would be refused, or how many replicas it would get.
func (m *Image) CheckTopic(c *CreateTopic) (replicas int, err error) {
	if err := cluster.CheckTopicName(c.Name); err != nil {
		return 0, err
	}
	replicas = cmp.Or(c.Replicas, min(defaultReplicas, len(m.Brokers)))
	switch err = m.checkRoom(c.Partitions); {
	case m.Topics[c.Name] != nil:
		err = fmt.Errorf("topic %q exists: %w", c.Name, kafka.TopicAlreadyExists)
	case replicas < 1 || replicas > len(m.Brokers):
		err = fmt.Errorf("%d replicas were asked for, and the cluster has %d nodes: %w", replicas, len(m.Brokers), kafka.InvalidReplicationFactor)
	case c.Settings.MinISR < 0 || c.Settings.MinISR > replicas:
		err = fmt.Errorf("min.insync.replicas is %d, and must be from 1 to the %d replicas: %w", c.Settings.MinISR, replicas, kafka.InvalidConfiguration)
	}
	return replicas, err
}

func (m *Image) createTopic(c *CreateTopic) error {
	if m.TopicByID(c.ID) != nil || m.deleted[c.ID] {
		return nil
	}
	replicas, err := m.CheckTopic(c)
	if err != nil {
		return err
	}
	t := &Topic{Name: c.Name, ID: c.ID, Settings: c.Settings}
	t.MinISR, t.Unclean = cmp.Or(t.MinISR, min(defaultMinISR, replicas)), t.Unclean && !Internal(t.Name)
	m.names[t.ID] = t.Name
	m.grow(t, c.Partitions, replicas)
	return nil
}

func (m *Image) checkRoom(more int) error {
	if more < 1 || more > MaxPartitions-m.partitions {
		return fmt.Errorf("%d more partitions were asked for, and the cluster has room for 1 to %d, of %d in all: %w",
			more, MaxPartitions-m.partitions, MaxPartitions, kafka.InvalidPartitionNumber)
	}
	return nil
}

// grow adds partitions to t, which no image shares yet, and puts it in m.
func (m *Image) grow(t *Topic, more, replicas int) {
	nodes := slices.Sorted(maps.Keys(m.Brokers))
	fenced := func(node int32) bool { return !m.Live(node) }
	if live := slices.DeleteFunc(slices.Clone(nodes), fenced); len(live) >= replicas {
		nodes = live
	}
	for range more {
		var p Partition
		for r := range replicas {
			p.Replicas = append(p.Replicas, nodes[(m.partitions+r)%len(nodes)])
		}
		p.ISR, p.Leader = p.Replicas, p.Replicas[0]
		for _, node := range p.Replicas {
			if fenced(node) {
				p.drop(t, node)
			}
		}
		t.Partitions = append(t.Partitions, p)
		m.partitions++
	}
	m.Topics[t.Name] = t
}

// AddPartitions raises a topic's number of partitions to Total.
type AddPartitions struct {
	Topic TopicID
	Total int
}

// CheckPartitions returns why c would be refused.
func (m *Image) CheckPartitions(c *AddPartitions) error {
	t, err := m.usersTopic(c.Topic)
	if err != nil {
		return err
	}
	return m.checkRoom(c.Total - len(t.Partitions))
}

func (m *Image) usersTopic(id TopicID) (*Topic, error) {
	t := m.TopicByID(id)
	switch {
	case t == nil:
		return nil, kafka.UnknownTopicOrPartition
	case Internal(t.Name):
		return nil, fmt.Errorf("%s belongs to the broker: %w", t.Name, kafka.InvalidTopic)
	}
	return t, nil
}

func (m *Image) addPartitions(c *AddPartitions) error {
	if err := m.CheckPartitions(c); err != nil {
		return err
	}
	t := *m.TopicByID(c.Topic)
	t.Partitions = slices.Clone(t.Partitions)
	m.grow(&t, c.Total-len(t.Partitions), len(t.Partitions[0].Replicas))
	return nil
}

// deleteTopic remembers the id, since a node deletes only files that it knows to be unwanted.
func (m *Image) deleteTopic(id TopicID) error {
	t, err := m.usersTopic(id)
	if err != nil {
		return err
	}
	delete(m.Topics, t.Name)
	delete(m.names, id)
	m.partitions -= len(t.Partitions)
	deleted := map[TopicID]bool{id: true}
	maps.Copy(deleted, m.deleted)
	m.deleted = deleted
	return nil
}
