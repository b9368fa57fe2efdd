package group

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/record"
)

// The offsets topic has Kafka's own record formats. A key's version says what it is.
const (
	offsetKeyVersion   = 1
	offsetValueVersion = 3
	groupKeyVersion    = 2
	groupValueVersion  = 3
)

// TopicPartition names a partition as clients do.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// Offset is a group's position in a partition.
type Offset struct {
	Offset      int64
	LeaderEpoch int32
	Metadata    string
}

// Commit is one offset to store.
type Commit struct {
	TopicPartition
	Offset Offset
}

func offsetRecord(group string, c Commit, now time.Time) *record.Record {
	key := kmsg.OffsetCommitKey{Version: offsetKeyVersion, Group: group, Topic: c.Topic, Partition: c.Partition}
	value := kmsg.OffsetCommitValue{
		Version: offsetValueVersion, CommitTimestamp: now.UnixMilli(),
		Offset: c.Offset.Offset, LeaderEpoch: c.Offset.LeaderEpoch, Metadata: c.Offset.Metadata,
	}
	return &record.Record{Timestamp: now.UnixMilli(), Key: key.AppendTo(nil), Value: value.AppendTo(nil)}
}

// groupRecord holds the members and their assignment, or a null if there are none.
func groupRecord(id string, g *group, now time.Time) *record.Record {
	key := kmsg.GroupMetadataKey{Version: groupKeyVersion, Group: id}
	r := &record.Record{Timestamp: now.UnixMilli(), Key: key.AppendTo(nil)}
	if len(g.members) == 0 {
		return r
	}
	value := kmsg.GroupMetadataValue{
		Version: groupValueVersion, CurrentStateTimestamp: now.UnixMilli(),
		ProtocolType: g.protocolType, Generation: g.generation, Protocol: &g.protocol, Leader: &g.leader,
	}
	for _, m := range g.ordered() {
		subscription, _ := m.subscription(g.protocol)
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID: m.id, ClientID: m.clientID, ClientHost: m.clientHost,
			SessionTimeoutMillis:   int32(m.sessionTimeout.Milliseconds()),
			RebalanceTimeoutMillis: int32(m.rebalanceTimeout.Milliseconds()),
			Subscription:           subscription, Assignment: m.assignment,
		})
	}
	r.Value = value.AppendTo(nil)
	return r
}

// ledger is what the committed records of one partition of the offsets topic add up to.
type ledger struct {
	offsets map[string]map[TopicPartition]Offset
	// groups holds each group's latest record. It is nil once they have been restored.
	groups map[string][]byte
}

func (l *ledger) apply(r *record.Record) error {
	if len(r.Key) < 2 {
		return fmt.Errorf("record %d has no key", r.Offset)
	}
	switch version := binary.BigEndian.Uint16(r.Key); version {
	case offsetKeyVersion:
		return l.applyOffset(r)
	case groupKeyVersion:
		var key kmsg.GroupMetadataKey
		if err := key.ReadFrom(r.Key); err != nil || l.groups == nil {
			return err
		}
		if l.groups[key.Group] = append([]byte(nil), r.Value...); r.Value == nil {
			delete(l.groups, key.Group)
		}
		return nil
	default:
		return fmt.Errorf("record %d has a key of version %d, from a newer Onceward", r.Offset, version)
	}
}

func (l *ledger) applyOffset(r *record.Record) error {
	var key kmsg.OffsetCommitKey
	var value kmsg.OffsetCommitValue
	if err := key.ReadFrom(r.Key); err != nil {
		return err
	}
	if err := value.ReadFrom(r.Value); err != nil {
		return err
	}
	if l.offsets[key.Group] == nil {
		l.offsets[key.Group] = map[TopicPartition]Offset{}
	}
	l.offsets[key.Group][TopicPartition{key.Topic, key.Partition}] = Offset{value.Offset, value.LeaderEpoch, value.Metadata}
	return nil
}

// restoreGroup gives each member a whole session to find the new coordinator.
func restoreGroup(stored []byte, now time.Time) (*group, error) {
	var value kmsg.GroupMetadataValue
	if err := value.ReadFrom(stored); err != nil || value.Protocol == nil || value.Leader == nil {
		return nil, fmt.Errorf("malformed group record: %w", err)
	}
	g := newGroup()
	g.generation, g.protocolType, g.protocol, g.leader = value.Generation, value.ProtocolType, *value.Protocol, *value.Leader
	for _, m := range value.Members {
		session := time.Duration(m.SessionTimeoutMillis) * time.Millisecond
		g.add(&member{
			id: m.MemberID, clientID: m.ClientID, clientHost: m.ClientHost,
			sessionTimeout: session, expires: now.Add(session),
			rebalanceTimeout: time.Duration(m.RebalanceTimeoutMillis) * time.Millisecond,
			protocols:        []kmsg.JoinGroupRequestProtocol{{Name: g.protocol, Metadata: m.Subscription}},
			assignment:       m.Assignment,
		})
	}
	return g, nil
}
