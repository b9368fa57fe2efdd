package group

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer/assign"
)

// These end the user data of a subscription and of an assignment. Other clients
// read no further than their own fields.
const (
	workingMark  = "onceward:working"
	handOverMark = "onceward:hand-over"
)

const noGeneration = -1

// subscription is what a member tells its leader.
type subscription struct {
	topics     []string
	owned      assign.Assignment
	generation int32
	// working means that the member has not stopped work on what it owns. Only
	// the eager strategies carry it.
	working bool
}

// encode writes version 0 for the eager strategies, since kafka-go as leader
// accepts no newer.
//
// A coordinator starts a rebalance for a follower only if its subscription has
// changed. The sticky ones change with the generation. The others ignore their
// user data, so it holds the partition counts: any member that sees a new partition
// can then have it assigned, even under a leader that does not look for them.
func (s subscription) encode(strategy string, counts map[string]int) []byte {
	out := kmsg.ConsumerMemberMetadata{Topics: s.topics}
	owned := slices.Sorted(maps.Keys(s.owned))
	switch strategy {
	case CooperativeSticky:
		out.Version, out.Generation = 2, s.generation
		out.UserData = binary.BigEndian.AppendUint32(nil, uint32(s.generation))
		for _, topic := range owned {
			out.OwnedPartitions = append(out.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: topic, Partitions: s.owned[topic]})
		}
		return out.AppendTo(nil)
	case Sticky:
		data := kmsg.StickyMemberMetadata{Generation: noGeneration} // which leaves the field out
		for _, topic := range owned {
			data.CurrentAssignment = append(data.CurrentAssignment, kmsg.StickyMemberMetadataCurrentAssignment{Topic: topic, Partitions: s.owned[topic]})
		}
		out.UserData = binary.BigEndian.AppendUint32(data.AppendTo(nil), uint32(s.generation))
	default:
		for _, topic := range s.topics {
			out.UserData = binary.BigEndian.AppendUint32(out.UserData, uint32(counts[topic]))
		}
	}
	if s.working {
		out.UserData = append(out.UserData, workingMark...)
	}
	return out.AppendTo(nil)
}

func decodeSubscription(strategy string, raw []byte) (subscription, error) {
	var in kmsg.ConsumerMemberMetadata
	if err := in.ReadFrom(raw); err != nil {
		// Some clients announce a version without sending its fields.
		in = kmsg.ConsumerMemberMetadata{}
		if err := in.ReadFrom(append([]byte{0, 0}, raw[min(2, len(raw)):]...)); err != nil {
			return subscription{}, err
		}
	}
	s := subscription{topics: in.Topics, owned: assign.Assignment{}, generation: noGeneration}
	data, working := bytes.CutSuffix(in.UserData, []byte(workingMark))
	s.working = working

	// Java's cooperative user data is the generation alone. That of librdkafka and
	// franz-go is the same as for the eager strategy.
	var sticky kmsg.StickyMemberMetadata
	switch {
	case strategy == CooperativeSticky && len(data) == 4:
		s.generation = int32(binary.BigEndian.Uint32(data))
	case (strategy == CooperativeSticky || strategy == Sticky) && sticky.ReadFrom(data) == nil:
		s.generation = sticky.Generation
	default:
		sticky.CurrentAssignment = nil
	}
	if strategy == Sticky {
		for _, t := range sticky.CurrentAssignment {
			s.owned[t.Topic] = append(s.owned[t.Topic], t.Partitions...)
		}
		return s, nil
	}
	for _, t := range in.OwnedPartitions {
		s.owned[t.Topic] = append(s.owned[t.Topic], t.Partitions...)
	}
	if in.Version >= 2 && in.Generation != noGeneration {
		s.generation = in.Generation
	}
	return s, nil
}

// share is what a leader tells a member.
type share struct {
	partitions []Partition
	// handOver means that the member's other partitions have gone to nobody yet,
	// and wait for it to join again. It is said outright, because a static member
	// that restarts gets the same share again and knows of no others.
	handOver bool
}

func (s share) encode() []byte {
	var out kmsg.ConsumerMemberAssignment
	a := byTopic(s.partitions)
	for _, topic := range slices.Sorted(maps.Keys(a)) {
		out.Topics = append(out.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: a[topic]})
	}
	if s.handOver {
		out.UserData = []byte(handOverMark)
	}
	return out.AppendTo(nil)
}

func decodeShare(raw []byte) (s share, err error) {
	if len(raw) == 0 { // the leader left this member out
		return s, nil
	}
	var in kmsg.ConsumerMemberAssignment
	if err := in.ReadFrom(raw); err != nil {
		return s, fmt.Errorf("read the leader's assignment: %w", err)
	}
	for _, t := range in.Topics {
		for _, number := range t.Partitions {
			if number < 0 {
				return s, fmt.Errorf("the leader assigned partition %d of topic %q", number, t.Topic)
			}
			s.partitions = append(s.partitions, Partition{t.Topic, number})
		}
	}
	s.handOver = bytes.HasSuffix(in.UserData, []byte(handOverMark))
	return s, nil
}
