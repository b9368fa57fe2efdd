package repartition

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/onceward/onceward/consumer/internal/group"
	"github.com/onceward/onceward/internal/fetch"
	"github.com/onceward/onceward/producer"
)

// A copy's state is the offsets of a group that nobody joins, with JSON as their metadata:
//
//	each source partition       the next offset to read, and a tally
//	each destination partition  the offset after the last copy; on partition 0, the plan
//
// All of them are committed before the first message is.
const stateVersion = 1

// offsetsPerCommit keeps a request within the one batch in which Kafka stores it.
const offsetsPerCommit = 500

// plan is what a copy was begun as.
type plan struct {
	Version          int    `json:"version"`
	Method           method `json:"method"`
	Source           string `json:"source"`
	SourceID         string `json:"source_id"`
	SourcePartitions int    `json:"source_partitions"`
	DestinationID    string `json:"destination_id"`
	Partitions       int    `json:"partitions"`
	Placement        uint32 `json:"placement"` // the router's signature
}

// tally counts a source partition's messages before Offset, which is repeated
// here so that a tool cannot move it unnoticed.
type tally struct {
	Offset   int64 `json:"offset"`
	Messages int64 `json:"messages"`
	Keyless  int64 `json:"keyless"`
}

// cursor is how far a source partition is copied.
type cursor struct {
	tally
	epoch int32
}

type state struct {
	plan    plan
	resumed bool
	grown   bool     // the source has more partitions than the stored plan
	cursors []cursor // by source partition
	written []int64  // by destination partition
}

// restore returns the state of the copy that now is to be: as stored, or else
// at the source's starts.
func restore(config Config, now plan, starts []int64, stored group.Checkpoints) (*state, error) {
	s := &state{plan: now, cursors: make([]cursor, len(starts)), written: make([]int64, now.Partitions)}
	for i, start := range starts {
		s.cursors[i] = cursor{tally{Offset: start}, -1}
	}
	var begun plan
	if json.Unmarshal([]byte(stored[group.Partition{Topic: config.Destination}].Metadata), &begun) != nil ||
		begun.Version <= stateVersion && begun.DestinationID != now.DestinationID {
		return s, nil // the caller makes sure that the destination is empty
	}
	if err := begun.admits(now); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMismatch, err)
	}
	s.resumed, s.grown = true, now.SourcePartitions > begun.SourcePartitions
	for i := begun.SourcePartitions; i < len(s.cursors); i++ {
		s.cursors[i].Offset = 0 // all that it ever held is due, so what is gone must show as a gap
	}
	for i := range begun.SourcePartitions {
		at, c := stored[group.Partition{Topic: config.Source, Number: int32(i)}], &s.cursors[i]
		if json.Unmarshal([]byte(at.Metadata), &c.tally) != nil || c.Offset != at.Offset || min(c.Offset, c.Keyless) < 0 {
			return nil, fmt.Errorf("%w: the offset of group %q for source partition %d has expired or was changed, so what was copied is not known: "+
				"copy into a new topic", ErrMismatch, config.name(), i)
		}
		c.epoch = at.Epoch
	}
	for i := range s.written {
		s.written[i] = max(stored[group.Partition{Topic: config.Destination, Number: int32(i)}].Offset, 0)
	}
	return s, nil
}

// admits says why a copy that was begun as p cannot go on as now.
func (p plan) admits(now plan) error {
	switch {
	case p.Version != stateVersion:
		return fmt.Errorf("its copy is stored in format %d, and this release reads %d: resume it with the release that began it", p.Version, stateVersion)
	case p.Source != now.Source || p.Method != now.Method:
		return fmt.Errorf("it was begun as a %.20s of topic %.249q: resume that, or copy into a new topic", p.Method, p.Source)
	case p.Partitions != now.Partitions:
		return grownDestination(now.Partitions)
	case p.SourceID != now.SourceID || p.SourcePartitions > now.SourcePartitions || p.SourcePartitions < 1:
		return fmt.Errorf("topic %q was deleted and created anew since the copy began: copy into a new topic", now.Source)
	case p.Placement != now.Placement:
		return fmt.Errorf("its copy of topic %q was begun with another hash for keys: resume with that one, or copy into a new topic", now.Source)
	}
	return nil
}

func grownDestination(partitions int) error {
	return fmt.Errorf("it was grown to %d partitions after the copy began, which moves its keys: copy into a new topic", partitions)
}

func (c cursor) position(topicID [16]byte) fetch.Position {
	return fetch.Position{Offset: c.Offset, Epoch: c.epoch, TopicID: topicID}
}

// left is how many offsets lie between the cursors and ends.
func (s *state) left(ends []int64) (offsets int64) {
	for i, at := range s.cursors {
		offsets += max(ends[i]-at.Offset, 0)
	}
	return offsets
}

func (s *state) clone() *state {
	next := *s
	next.cursors, next.written = slices.Clone(s.cursors), slices.Clone(s.written)
	return &next
}

// commit puts into tx what differs from before, or everything if that is nil.
func (s *state) commit(ctx context.Context, tx *producer.Tx, config Config, before *state) error {
	var offsets []producer.Offset
	for i, c := range s.cursors {
		if before == nil || c != before.cursors[i] {
			offsets = append(offsets, producer.Offset{Topic: config.Source, Partition: i, Offset: c.Offset, LeaderEpoch: c.epoch, Metadata: asJSON(c.tally)})
		}
	}
	for i, end := range s.written {
		if before == nil || end != before.written[i] {
			offset := producer.Offset{Topic: config.Destination, Partition: i, Offset: end, LeaderEpoch: -1}
			if i == 0 {
				offset.Metadata = asJSON(s.plan)
			}
			offsets = append(offsets, offset)
		}
	}
	for some := range slices.Chunk(offsets, offsetsPerCommit) {
		if err := tx.CommitOffsets(ctx, producer.GroupOffsets{GroupID: config.name(), Generation: -1, Offsets: some}); err != nil {
			return err
		}
	}
	return nil
}

func asJSON[T plan | tally](value T) string {
	text, _ := json.Marshal(value) // numbers and strings cannot fail
	return string(text)
}
