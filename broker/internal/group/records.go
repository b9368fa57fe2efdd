package group

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/internal/record"
)

// The offsets topic has Kafka's own record formats. A key's version says what it is.
const (
	offsetKeyVersion   = 1
	offsetValueVersion = 4
	groupKeyVersion    = 2
	groupValueVersion  = 3
)

func checkVersion(value []byte, want uint16) error {
	if len(value) < 2 || binary.BigEndian.Uint16(value) != want {
		return fmt.Errorf("a value is not of version %d, and may be from a newer Onceward", want)
	}
	return nil
}

// TopicPartition names a partition as clients do.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// Compare orders by topic, then by partition.
func (p TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Partition, other.Partition))
}

// Offset is a group's position in a partition.
type Offset struct {
	Offset      int64
	LeaderEpoch int32
	Metadata    string
	// TopicID keeps it from passing for an offset in a new topic of the same name.
	TopicID controller.TopicID

	record int64 // its own offset
}

// Commit is one offset to store.
type Commit struct {
	TopicPartition
	Offset Offset
}

func offsetTombstone(group string, p TopicPartition, now time.Time) *record.Record {
	key := kmsg.OffsetCommitKey{Version: offsetKeyVersion, Group: group, Topic: p.Topic, Partition: p.Partition}
	return &record.Record{Timestamp: now.UnixMilli(), Key: key.AppendTo(nil)}
}

func offsetRecord(group string, c Commit, now time.Time) *record.Record {
	value := kmsg.OffsetCommitValue{
		Version: offsetValueVersion, CommitTimestamp: now.UnixMilli(),
		Offset: c.Offset.Offset, LeaderEpoch: c.Offset.LeaderEpoch, Metadata: c.Offset.Metadata, TopicID: c.Offset.TopicID,
	}
	r := offsetTombstone(group, c.TopicPartition, now)
	r.Value = value.AppendTo(nil)
	return r
}

func groupTombstone(id string, now time.Time) *record.Record {
	key := kmsg.GroupMetadataKey{Version: groupKeyVersion, Group: id}
	return &record.Record{Timestamp: now.UnixMilli(), Key: key.AppendTo(nil)}
}

// groupRecord holds the members and their assignment.
func groupRecord(id string, g *group, now time.Time) *record.Record {
	value := kmsg.GroupMetadataValue{Version: groupValueVersion, CurrentStateTimestamp: now.UnixMilli(), ProtocolType: g.protocolType, Generation: g.generation}
	if !g.vacant() {
		value.Protocol, value.Leader = &g.protocol, &g.leader
	}
	for _, m := range g.ordered() {
		subscription, _ := m.subscription(g.protocol)
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID: m.id, InstanceID: m.instance, ClientID: m.clientID, ClientHost: m.clientHost,
			SessionTimeoutMillis:   int32(m.sessionTimeout.Milliseconds()),
			RebalanceTimeoutMillis: int32(m.rebalanceTimeout.Milliseconds()),
			Subscription:           subscription, Assignment: m.assignment,
		})
	}
	r := groupTombstone(id, now)
	r.Value = value.AppendTo(nil)
	return r
}

// restoreGroup gives each member a whole session to find the new coordinator.
func restoreGroup(stored []byte, now time.Time) (*group, error) {
	if err := checkVersion(stored, groupValueVersion); err != nil {
		return nil, err
	}
	var value kmsg.GroupMetadataValue
	if err := value.ReadFrom(stored); err != nil {
		return nil, fmt.Errorf("malformed group record: %w", err)
	}
	g := newGroup()
	if g.generation, g.protocolType = value.Generation, value.ProtocolType; len(value.Members) == 0 {
		return g, nil
	}
	if value.Protocol == nil || value.Leader == nil {
		return nil, errors.New("a group record has members, but no protocol or leader")
	}
	g.protocol, g.leader = *value.Protocol, *value.Leader
	for _, m := range value.Members {
		session := time.Duration(m.SessionTimeoutMillis) * time.Millisecond
		g.add(&member{
			id: m.MemberID, instance: m.InstanceID, clientID: m.ClientID, clientHost: m.ClientHost,
			sessionTimeout: session, expires: now.Add(session),
			rebalanceTimeout: time.Duration(m.RebalanceTimeoutMillis) * time.Millisecond,
			protocols:        []kmsg.JoinGroupRequestProtocol{{Name: g.protocol, Metadata: m.Subscription}},
			assignment:       m.Assignment,
		})
	}
	g.noteSubscriptions()
	return g, nil
}
