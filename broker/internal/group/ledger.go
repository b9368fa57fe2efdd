package group

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/record"
)

const (
	// maxLedgerBytes bounds the offsets of one shard, each counted by weight.
	maxLedgerBytes = 128 << 20
	offsetOverhead = 128
)

// ledger is what the committed records of one partition of the offsets topic add up to.
type ledger struct {
	offsets table
	// pending holds, by producer, the offsets that wait for their transaction's marker.
	pending map[int64]table
	// bytes is the weight of both.
	bytes int
	// groups holds each group's latest record. It is nil once they have been restored.
	groups map[string][]byte
}

// table holds offsets by group.
type table map[string]map[TopicPartition]Offset

func weight(group string, p TopicPartition, o Offset) int {
	return offsetOverhead + len(group) + len(p.Topic) + len(o.Metadata)
}

func newLedger() *ledger {
	return &ledger{offsets: table{}, pending: map[int64]table{}, groups: map[string][]byte{}}
}

func (l *ledger) apply(b record.Batch, r *record.Record) error {
	if marker, ok := b.Marker(); ok {
		l.end(b.Stamp().ProducerID, marker.Commit)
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
		l.remove(l.offsets, key.Group, partition)
		for _, pending := range l.pending { // as compaction will
			l.remove(pending, key.Group, partition)
		}
		return nil
	}
	if err := checkVersion(r.Value, offsetValueVersion); err != nil {
		return err
	}
	var value kmsg.OffsetCommitValue
	if err := value.ReadFrom(r.Value); err != nil {
		return err
	}
	into := l.offsets
	if producer := b.Stamp().ProducerID; b.Transactional() {
		if l.pending[producer] == nil {
			l.pending[producer] = table{}
		}
		into = l.pending[producer]
	}
	l.set(into, key.Group, partition, Offset{value.Offset, value.LeaderEpoch, value.Metadata, value.TopicID, r.Offset})
	return nil
}

func (l *ledger) end(producer int64, commit bool) {
	for group, offsets := range l.pending[producer] {
		for p, o := range offsets {
			if l.bytes -= weight(group, p, o); commit {
				l.set(l.offsets, group, p, o)
			}
		}
	}
	delete(l.pending, producer)
}

// set lets the later record win, whichever transaction ends last, since that is the one that compaction keeps.
func (l *ledger) set(t table, group string, p TopicPartition, o Offset) {
	if old, ok := t[group][p]; ok && old.record > o.record {
		return
	} else if ok {
		l.bytes -= weight(group, p, old)
	} else if t[group] == nil {
		t[group] = map[TopicPartition]Offset{}
	}
	t[group][p] = o
	l.bytes += weight(group, p, o)
}

func (l *ledger) remove(t table, group string, p TopicPartition) {
	if old, ok := t[group][p]; ok {
		l.bytes -= weight(group, p, old)
		if delete(t[group], p); len(t[group]) == 0 {
			delete(t, group)
		}
	}
}

// admits refuses, once the ledger is full, the commits that would make it grow.
func (l *ledger) admits(group string, commits []Commit) bool {
	return l.bytes < maxLedgerBytes || !slices.ContainsFunc(commits, func(c Commit) bool {
		old, ok := l.offsets[group][c.TopicPartition]
		return !ok || len(c.Offset.Metadata) > len(old.Metadata)
	})
}

// unstable returns the partitions whose offset an open transaction may yet change.
func (l *ledger) unstable(group string) map[TopicPartition]bool {
	found := map[TopicPartition]bool{}
	for _, pending := range l.pending {
		for p := range pending[group] {
			found[p] = true
		}
	}
	return found
}

// partitions returns those for which the group has an offset, stable or not.
func (l *ledger) partitions(group string) []TopicPartition {
	found := l.unstable(group)
	for p := range l.offsets[group] {
		found[p] = true
	}
	return slices.SortedFunc(maps.Keys(found), TopicPartition.Compare)
}
