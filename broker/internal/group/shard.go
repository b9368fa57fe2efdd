package group

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/internal/record"
)

// loadStep is how much of the log is read at a time, with the lock held.
const loadStep = 4 << 20

// shard coordinates the groups of one partition of the offsets topic, while
// this node leads it. Offsets are only ever learned by reading that partition
// up to its high watermark, so none is shown that a failover could take back.
type shard struct {
	find   func() *replica.Partition
	logger *slog.Logger

	mu sync.Mutex
	// term is nil unless the node leads.
	term *term
}

// term is the state under one spell of leadership.
type term struct {
	partition *replica.Partition
	// start has the leader epoch, and the offset up to which the log must be read before serving.
	start  replica.EpochEnd
	read   int64
	ledger ledger
	// groups has those with members. It is nil while loading.
	groups map[string]*group
	// unreadable is set at a record that makes no sense. Skipping it could lose an offset.
	unreadable bool
}

// ready returns the loaded state, or why there is none. The lock must be held.
func (s *shard) ready(now time.Time) (*term, error) {
	partition := s.find()
	if partition == nil {
		return nil, kafka.NotCoordinatorForGroup
	}
	leading, err := partition.Leading(replica.AnyEpoch)
	if s.term != nil && (err != nil || leading.Epoch != s.term.start.Epoch) {
		for _, g := range s.term.groups {
			for _, m := range g.members {
				m.refuse(kafka.NotCoordinatorForGroup)
			}
		}
		s.term = nil
	}
	if err != nil {
		return nil, kafka.NotCoordinatorForGroup
	}
	if s.term == nil {
		s.term = &term{partition: partition, start: leading, ledger: ledger{map[string]map[TopicPartition]Offset{}, map[string][]byte{}}}
	}
	if s.term.groups == nil {
		return s.term, s.load(now)
	}
	return s.term, nil
}

func (s *shard) load(now time.Time) error {
	t := s.term
	if _, err := s.readOn(); err != nil {
		return err
	}
	if t.read < t.start.End {
		return kafka.GroupLoadInProgress
	}
	t.groups = map[string]*group{}
	for id, stored := range t.ledger.groups {
		if g, err := restoreGroup(stored, now); err != nil {
			s.logger.Error("members of a group must join again", "group", id, "error", err)
		} else {
			t.groups[id] = g
		}
	}
	t.ledger.groups = nil
	return nil
}

// readOn adds the next committed records to the ledger, and reports whether more are known of.
func (s *shard) readOn() (more bool, err error) {
	t := s.term
	if t.unreadable {
		return false, kafka.GroupCoordinatorNotAvailable
	}
	got, err := t.partition.Read(replica.Fetch{LeaderEpoch: t.start.Epoch, Offset: t.read, LastEpoch: log.NoEpoch, MaxBytes: loadStep}, nil)
	if err != nil {
		return false, kafka.NotCoordinatorForGroup
	}
	var reader record.Reader
	var r record.Record
	for rest := got.Batches; len(rest) > 0; {
		var b record.Batch
		b, rest, _ = record.Split(rest) // the log has checked
		for reader.Reset(b); err == nil && reader.Next(&r); {
			err = t.ledger.apply(&r)
		}
		if err := errors.Join(err, reader.Err()); err != nil {
			s.logger.Error("cannot read the committed offsets", "error", err)
			t.unreadable = true
			return false, kafka.GroupCoordinatorNotAvailable
		}
		t.read = b.EndOffset()
	}
	return t.read < got.HighWatermark, nil
}

// tick expires members and keeps the ledger recent. It reports whether it has more to read at once.
func (s *shard) tick(now time.Time) (more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.ready(now)
	if t == nil {
		return false
	}
	if err == nil {
		for id, g := range t.groups {
			g.expire(now)
			t.keep(id, g, now)
		}
	}
	more, _ = s.readOn() // requests meet the same error
	return more
}

// keep holds on to g only while it has members.
func (t *term) keep(id string, g *group, now time.Time) {
	if !g.empty() {
		t.groups[id] = g
	} else if t.groups[id] != nil {
		delete(t.groups, id)
		_, _ = t.write(groupRecord(id, g, now)) // if this is lost, a later coordinator expires the members again
	}
}

func (t *term) write(records ...*record.Record) (*replica.Receipt, error) {
	var b record.Builder
	for _, r := range records {
		if b.SizeWith(r) > log.MaxBatch {
			return nil, kafka.InvalidCommitOffsetSize
		}
		b.Add(r)
	}
	receipt, err := t.partition.Append(b.Finish(record.NoStamp()), t.start.Epoch, true)
	return receipt, forClient(err)
}

// forClient words a failure to replicate so that a client looks for the coordinator again.
func forClient(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kafka.NotEnoughReplicas), errors.Is(err, kafka.NotEnoughReplicasAfterAppend), errors.Is(err, kafka.RequestTimedOut):
		return kafka.GroupCoordinatorNotAvailable
	default:
		return kafka.NotCoordinatorForGroup
	}
}
