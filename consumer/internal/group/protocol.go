package group

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer/assign"
)

// encodeSubscription writes version 0, since kafka-go as leader accepts no newer.
//
// A coordinator starts a rebalance for a follower only if its subscription has
// changed. So the user data, which the range strategy ignores, holds the
// partition counts: any member that sees a new partition can then have it
// assigned, even under a leader that does not look for them.
func encodeSubscription(topics []string, counts map[string]int) []byte {
	subscription := kmsg.ConsumerMemberMetadata{Topics: topics}
	for _, topic := range topics {
		subscription.UserData = binary.BigEndian.AppendUint32(subscription.UserData, uint32(counts[topic]))
	}
	return subscription.AppendTo(nil)
}

func decodeSubscription(raw []byte) (topics []string, err error) {
	var subscription kmsg.ConsumerMemberMetadata
	if err := subscription.ReadFrom(asVersion0(raw)); err != nil {
		return nil, err
	}
	return subscription.Topics, nil
}

// asVersion0 hides the fields that later versions append, which we do not need
// and which some clients announce without sending.
func asVersion0(raw []byte) []byte {
	return append([]byte{0, 0}, raw[min(2, len(raw)):]...)
}

func encodeAssignment(a assign.Assignment) []byte {
	var assignment kmsg.ConsumerMemberAssignment
	for _, topic := range slices.Sorted(maps.Keys(a)) {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: a[topic]})
	}
	return assignment.AppendTo(nil)
}

func decodeAssignment(raw []byte) ([]Partition, error) {
	if len(raw) == 0 { // the leader left this member out
		return nil, nil
	}
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom(raw); err != nil {
		return nil, fmt.Errorf("read the leader's assignment: %w", err)
	}
	var partitions []Partition
	for _, t := range assignment.Topics {
		for _, number := range t.Partitions {
			if number < 0 {
				return nil, fmt.Errorf("the leader assigned partition %d of topic %q", number, t.Topic)
			}
			partitions = append(partitions, Partition{t.Topic, number})
		}
	}
	return partitions, nil
}
