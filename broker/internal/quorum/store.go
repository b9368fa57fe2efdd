package quorum

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/internal/record"
)

// store is Raft's state, on disk and in memory. Each record of its log is a
// pb.Message used as a container: a term, a vote, and entries that replace all
// from their first index on. The commit index is learned anew at each start.
type store struct {
	*raft.MemoryStorage
	log    *log.Log
	voters []uint64
	end    int64

	// mu keeps a peer's copy from seeing half a change.
	mu         sync.Mutex
	term, vote uint64
}

func loadStore(l *log.Log, voters []uint64) (*store, error) {
	s := &store{MemoryStorage: raft.NewMemoryStorage(), log: l, voters: voters}
	var problem error
	err := l.Walk(0, math.MaxInt64, func(r *record.Record, _ int32) bool {
		var change pb.Message
		if problem = proto.Unmarshal(r.Value, &change); problem == nil {
			problem = s.apply(&change)
		}
		return problem == nil
	})
	if damage, ok := errors.AsType[*log.DamageError](err); ok {
		err = l.Condemn(damage.Offset)
	}
	if err := errors.Join(err, problem); err != nil {
		return nil, fmt.Errorf("read the controller's log: %w", err)
	}
	s.end = l.End()
	return s, nil
}

// InitialState implements raft.Storage. The voters never change.
func (s *store) InitialState() (*pb.HardState, *pb.ConfState, error) {
	return &pb.HardState{Term: new(s.term), Vote: new(s.vote), Commit: new(uint64(0))}, pb.EnsureConfState(&pb.ConfState{Voters: s.voters}), nil
}

func (s *store) last() uint64 {
	last, _ := s.LastIndex() // cannot fail in memory
	return last
}

func (s *store) apply(change *pb.Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entries := change.GetEntries(); len(entries) > 0 && entries[0].GetIndex() > s.last()+1 {
		return fmt.Errorf("entry %d does not follow entry %d", entries[0].GetIndex(), s.last())
	}
	s.term, s.vote = change.GetTerm(), change.GetVote()
	return s.Append(change.GetEntries())
}

// save makes a change durable, as a whole or not at all.
func (s *store) save(term, vote uint64, entries []*pb.Entry) error {
	change := &pb.Message{Term: &term, Vote: &vote, Entries: entries}
	value, err := proto.Marshal(change)
	if err != nil {
		return err
	}
	var b record.Builder
	b.Add(&record.Record{Timestamp: time.Now().UnixMilli(), Value: value})
	batch := b.Finish(record.NoStamp())
	batch.Place(s.end, 0) // which the log refuses if it has lost an earlier change
	if err = s.log.Append(batch); err == nil {
		err = s.log.Sync()
	}
	if damage, ok := errors.AsType[*log.DamageError](err); ok {
		err = errors.Join(err, s.log.Condemn(damage.Offset))
	}
	if err != nil {
		return fmt.Errorf("write the controller's log: %w", err)
	}
	s.end++
	return s.apply(change)
}

// all returns the whole state as one change.
func (s *store) all() (*pb.Message, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	whole := &pb.Message{Term: new(s.term)}
	var err error
	if last := s.last(); last > 0 {
		whole.Entries, err = s.Entries(1, last+1, math.MaxUint64)
	}
	return whole, err
}
