package group

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/record"
)

// ledger is what the committed records of one partition of the offsets topic add up to.
type ledger struct {
	offsets map[string]map[TopicPartition]Offset
	// pending holds, by producer, the offsets that wait for their transaction's marker.
	pending map[int64][]groupCommit
	// groups holds each group's latest record. It is nil once they have been restored.
	groups map[string][]byte
}

type groupCommit struct {
	group string
	Commit
}

func newLedger() *ledger {
	return &ledger{offsets: map[string]map[TopicPartition]Offset{}, pending: map[int64][]groupCommit{}, groups: map[string][]byte{}}
}

func (l *ledger) apply(b record.Batch, r *record.Record) error {
	if marker, ok := b.Marker(); ok {
		producer := b.Stamp().ProducerID
		if marker.Commit {
			for _, c := range l.pending[producer] {
				l.set(c)
			}
		}
		delete(l.pending, producer)
		return nil
	}
	if len(r.Key) < 2 {
		return fmt.Errorf("record %d has no key", r.Offset)
	}
	switch version := binary.BigEndian.Uint16(r.Key); version {
	case offsetKeyVersion:
		return l.applyOffset(b, r)
	case groupKeyVersion:
		var key kmsg.GroupMetadataKey
		if err := key.ReadFrom(r.Key); err != nil || l.groups == nil {
			return err
		}
		if l.groups[key.Group] = bytes.Clone(r.Value); r.Value == nil {
			delete(l.groups, key.Group)
		}
		return nil
	default:
		return fmt.Errorf("record %d has a key of version %d, from a newer Onceward", r.Offset, version)
	}
}

func (l *ledger) applyOffset(b record.Batch, r *record.Record) error {
	var key kmsg.OffsetCommitKey
	if err := key.ReadFrom(r.Key); err != nil {
		return err
	}
	partition := TopicPartition{key.Topic, key.Partition}
	if r.Value == nil {
		if delete(l.offsets[key.Group], partition); len(l.offsets[key.Group]) == 0 {
			delete(l.offsets, key.Group)
		}
		return nil
	}
	var value kmsg.OffsetCommitValue
	if err := value.ReadFrom(r.Value); err != nil {
		return err
	}
	c := groupCommit{key.Group, Commit{partition, Offset{value.Offset, value.LeaderEpoch, value.Metadata, value.TopicID, r.Offset}}}
	if producer := b.Stamp().ProducerID; b.Transactional() {
		l.pending[producer] = append(l.pending[producer], c)
	} else {
		l.set(c)
	}
	return nil
}

// set lets the later record win, whichever transaction ends last, since that is the one that compaction keeps.
func (l *ledger) set(c groupCommit) {
	if l.offsets[c.group] == nil {
		l.offsets[c.group] = map[TopicPartition]Offset{}
	}
	if l.offsets[c.group][c.TopicPartition].record <= c.Offset.record {
		l.offsets[c.group][c.TopicPartition] = c.Offset
	}
}

// unstable returns the partitions whose offset an open transaction may yet change.
func (l *ledger) unstable(group string) map[TopicPartition]bool {
	found := map[TopicPartition]bool{}
	for _, commits := range l.pending {
		for _, c := range commits {
			if c.group == group {
				found[c.TopicPartition] = true
			}
		}
	}
	return found
}
