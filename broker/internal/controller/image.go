// Package controller decides who is in the cluster, which topics exist and who
// leads them. It does no I/O: every node applies the same commands in Raft's
// order, and so holds the same Image.
//
// Command lists the changes, and Image.Apply leads to the code for each. Partition
// has the rules for the ISR, and Image.elect those for a partition that has lost its
// whole ISR. TopicSettings is the table of what can be set for a topic.
package controller

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"iter"
	"maps"
	"slices"
	"strings"
)

// NoLeader stands for the leader of a partition that is offline.
const NoLeader = -1

// Image is the cluster's metadata. Once shared it is never changed; Apply is
// called on a Clone.
type Image struct {
	// ClusterID is empty until the first node has registered.
	ClusterID string
	Brokers   map[int32]Broker
	Topics    map[string]*Topic

	names      map[TopicID]string
	graves     graveyard
	partitions int
}

// Broker is a node's registration.
type Broker struct {
	// Epoch rises with each registration.
	Epoch int64
	// Incarnation tells one run of the node from another.
	Incarnation string
	// Fenced is set while the node is taken for dead. It then neither leads nor joins an ISR.
	Fenced bool
	Address
}

// Address is where clients reach a node.
type Address struct {
	Host string
	Port int32
}

// TopicID tells a topic from any other that has or had its name.
type TopicID [16]byte

// NewTopicID returns a random id.
func NewTopicID() (id TopicID) {
	_, _ = rand.Read(id[:]) // never fails
	return id
}

// MarshalText writes the id in hexadecimal.
func (id TopicID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText reads what MarshalText wrote.
func (id *TopicID) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(id)) {
		return fmt.Errorf("topic id %q has the wrong length", text)
	}
	_, err := hex.Decode(id[:], text)
	return err
}

// PartitionID names a partition.
type PartitionID struct {
	Topic TopicID
	Index int32
}

// Topic is a topic's settings and partitions.
type Topic struct {
	Name string
	ID   TopicID
	Settings
	Partitions []Partition
}

const (
	// OffsetsTopic holds the groups' members and committed offsets.
	OffsetsTopic = "__consumer_offsets"
	// TransactionsTopic holds the state of each transactional id.
	TransactionsTopic = "__transaction_state"
	// Shards is the number of partitions of each of those. It is part of the stored format.
	Shards = 6
)

// ShardOf returns the partition of an internal topic that holds a group or transactional id.
func ShardOf(id string) int32 { return int32(crc32.ChecksumIEEE([]byte(id)) % Shards) }

// Internal reports whether the broker alone writes to a topic.
func Internal(topic string) bool { return topic == OffsetsTopic || topic == TransactionsTopic }

// MissingInternalTopic returns the name of one that has yet to be made, or "".
// They are made once all nodes have registered.
func (m *Image) MissingInternalTopic() string {
	for _, name := range []string{OffsetsTopic, TransactionsTopic} {
		if m.Topics[name] == nil {
			return name
		}
	}
	return ""
}

// NewImage returns the image of a cluster in which nothing has happened.
func NewImage() *Image {
	return &Image{Brokers: map[int32]Broker{}, Topics: map[string]*Topic{}, names: map[TopicID]string{}}
}

// Clone returns a copy to apply commands to. Topics that they leave alone keep their address.
func (m *Image) Clone() *Image {
	c := *m
	c.Brokers, c.Topics, c.names = maps.Clone(m.Brokers), maps.Clone(m.Topics), maps.Clone(m.names)
	return &c
}

// TopicByID returns nil if there is no such topic.
func (m *Image) TopicByID(id TopicID) *Topic { return m.Topics[m.names[id]] }

// SortedTopics returns the topics by name.
func (m *Image) SortedTopics() []*Topic {
	return slices.SortedFunc(maps.Values(m.Topics), func(a, b *Topic) int { return strings.Compare(a.Name, b.Name) })
}

// Partitions yields every partition with its topic.
func (m *Image) Partitions() iter.Seq2[*Topic, *Partition] {
	return func(yield func(*Topic, *Partition) bool) {
		for _, t := range m.Topics {
			for i := range t.Partitions {
				if !yield(t, &t.Partitions[i]) {
					return
				}
			}
		}
	}
}

// Live reports whether a node is registered and not fenced.
func (m *Image) Live(node int32) bool {
	b, ok := m.Brokers[node]
	return ok && !b.Fenced
}

// Current reports whether a node is live under the given broker epoch.
func (m *Image) Current(node int32, epoch int64) bool {
	return m.Live(node) && m.Brokers[node].Epoch == epoch
}

// editor changes partitions, and copies each topic before its first change.
type editor struct {
	*Image
	copied map[TopicID]bool
}

// edit calls change on a copy of the partition, if that exists, and keeps the
// copy if change returns true.
func (e editor) edit(id PartitionID, change func(t *Topic, p *Partition) bool) {
	t := e.TopicByID(id.Topic)
	if t == nil || id.Index < 0 || int(id.Index) >= len(t.Partitions) {
		return
	}
	p := t.Partitions[id.Index]
	if !change(t, &p) {
		return
	}
	if !e.copied[t.ID] {
		c := *t
		c.Partitions = slices.Clone(t.Partitions)
		t, e.Topics[t.Name], e.copied[t.ID] = &c, &c, true
	}
	t.Partitions[id.Index] = p
}

// editAll edits each partition of which node holds a replica.
func (e editor) editAll(node int32, change func(id PartitionID, t *Topic, p *Partition) bool) {
	for _, t := range e.Topics {
		for i := range t.Partitions {
			if id := (PartitionID{t.ID, int32(i)}); slices.Contains(t.Partitions[i].Replicas, node) {
				e.edit(id, func(t *Topic, p *Partition) bool { return change(id, t, p) })
			}
		}
	}
}
