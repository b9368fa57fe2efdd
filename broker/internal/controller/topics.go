package controller

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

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
	// Assignment, unless nil, has the replicas of each of the partitions.
	Assignment [][]int32 `json:",omitempty"`
	Settings   Settings
}

// CheckNewName returns why no topic can be given that name.
func (m *Image) CheckNewName(name string) error {
	if err := cluster.CheckTopicName(name); err != nil {
		return err
	}
	if m.Topics[name] != nil {
		return fmt.Errorf("topic %q exists: %w", name, kafka.TopicAlreadyExists)
	}
	plain := strings.ReplaceAll(name, ".", "_")
	for other := range m.Topics {
		if len(other) == len(name) && strings.ReplaceAll(other, ".", "_") == plain {
			return fmt.Errorf("topic %q collides with %q, since Kafka takes '.' and '_' for the same: %w", name, other, kafka.InvalidTopic)
		}
	}
	return nil
}

// CheckTopic returns why c would be refused, or the topic that it would make, without partitions.
func (m *Image) CheckTopic(c *CreateTopic) (t *Topic, replicas int, err error) {
	replicas = cmp.Or(c.Replicas, m.DefaultReplicas())
	if len(c.Assignment) > 0 {
		replicas = len(c.Assignment[0])
	}
	err = cmp.Or(m.CheckNewName(c.Name), m.checkRoom(c.Partitions), m.checkAssignment(c.Assignment, c.Partitions, replicas))
	if err == nil && (replicas < 1 || replicas > len(m.Brokers)) {
		err = fmt.Errorf("%d replicas were asked for, and the cluster has %d nodes: %w", replicas, len(m.Brokers), kafka.InvalidReplicationFactor)
	}
	return &Topic{Name: c.Name, ID: c.ID, Settings: c.Settings.settle(c.Name, replicas)}, replicas, err
}

// DefaultReplicas is how many replicas a topic gets unless it asks for another number.
func (m *Image) DefaultReplicas() int { return min(defaultReplicas, len(m.Brokers)) }

// DefaultMinISR is the min.insync.replicas of such a topic.
func (m *Image) DefaultMinISR() int { return min(defaultMinISR, m.DefaultReplicas()) }

func (m *Image) createTopic(c *CreateTopic) error {
	if m.TopicByID(c.ID) != nil || m.Deleted(c.ID) {
		return nil
	}
	t, replicas, err := m.CheckTopic(c)
	if err != nil {
		return err
	}
	m.names[t.ID] = t.Name
	m.grow(t, c.Partitions, replicas, c.Assignment)
	return nil
}

func (m *Image) checkAssignment(assignment [][]int32, partitions, replicas int) error {
	if assignment != nil && len(assignment) != partitions {
		return fmt.Errorf("replicas were given for %d of %d new partitions: %w", len(assignment), partitions, kafka.InvalidReplicaAssignment)
	}
	unknown := func(node int32) bool { _, ok := m.Brokers[node]; return !ok }
	for i, nodes := range assignment {
		var problem string
		switch {
		case len(nodes) != replicas:
			problem = fmt.Sprintf("are %d, and other partitions have %d", len(nodes), replicas)
		case slices.ContainsFunc(nodes, unknown):
			problem = "include a node that the cluster does not have"
		case len(slices.Compact(slices.Sorted(slices.Values(nodes)))) < len(nodes):
			problem = "include a node twice"
		case !slices.ContainsFunc(nodes, m.Live):
			problem = "include no node that is up"
		default:
			continue
		}
		return fmt.Errorf("the replicas of new partition %d %s: %w", i, problem, kafka.InvalidReplicaAssignment)
	}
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
func (m *Image) grow(t *Topic, more, replicas int, assignment [][]int32) {
	nodes := slices.Sorted(maps.Keys(m.Brokers))
	fenced := func(node int32) bool { return !m.Live(node) }
	if live := slices.DeleteFunc(slices.Clone(nodes), fenced); len(live) >= replicas {
		nodes = live
	}
	for i := range more {
		var p Partition
		for r := range replicas {
			p.Replicas = append(p.Replicas, nodes[(m.partitions+r)%len(nodes)])
		}
		if assignment != nil {
			p.Replicas = assignment[i]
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
	// Assignment, unless nil, has the replicas of each new partition.
	Assignment [][]int32 `json:",omitempty"`
}

// CheckPartitions returns why c would be refused.
func (m *Image) CheckPartitions(c *AddPartitions) error {
	t, err := m.usersTopic(c.Topic)
	if err != nil {
		return err
	}
	more := c.Total - len(t.Partitions)
	if more < 1 {
		return fmt.Errorf("%s has %d partitions, and can only gain some: %w", t.Name, len(t.Partitions), kafka.InvalidPartitionNumber)
	}
	return cmp.Or(m.checkRoom(more), m.checkAssignment(c.Assignment, more, len(t.Partitions[0].Replicas)))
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
	m.grow(&t, c.Total-len(t.Partitions), len(t.Partitions[0].Replicas), c.Assignment)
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
	m.bury(id)
	return nil
}
