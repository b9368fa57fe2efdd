package quorum

import (
	"cmp"
	"fmt"
	"math"
	"sync"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/broker/internal/log"
)

// store is Raft's state, on disk and in memory. Each change in its journal is a
// pb.Message used as a container: a term, a vote, perhaps a snapshot that
// replaces all that came before, and entries that replace all from their first
// index on. Commits beyond the snapshot are learned anew at each start.
type store struct {
	*raft.MemoryStorage
	journal journal
	voters  []uint64
	// based is set once the state has a beginning, which a trimmed journal can lose.
	based bool
	// baseAt is the journal's offset of the latest snapshot that this run has
	// written, and tail the size of the changes since the latest snapshot.
	baseAt int64
	tail   int

	// mu keeps a peer's copy from seeing half a change.
	mu         sync.Mutex
	term, vote uint64
	// base is the index of the snapshot, or 0.
	base uint64
}

func loadStore(l *log.Log, voters []uint64) (*store, error) {
	s := &store{MemoryStorage: raft.NewMemoryStorage(), journal: journal{log: l, piece: maxPiece}, voters: voters, based: l.Start() == 0}
	if err := s.journal.replay(s.replay); err != nil {
		return nil, fmt.Errorf("read the controller's log: %w", err)
	}
	return s, nil
}

func (s *store) replay(data []byte) error {
	var change pb.Message
	if err := proto.Unmarshal(data, &change); err != nil {
		return err
	}
	if err := cmp.Or(checkChange(&change), s.checkFit(&change)); err != nil {
		return err
	}
	return s.apply(&change, len(data))
}

// checkFit returns an error unless a sound change can follow the present state.
func (s *store) checkFit(change *pb.Message) error {
	if change.Snapshot != nil {
		return nil
	}
	if change.GetTerm() < s.term {
		return fmt.Errorf("term %d follows term %d", change.GetTerm(), s.term)
	}
	if len(change.Entries) == 0 {
		return nil
	}
	first := change.Entries[0]
	if before, err := s.Term(first.GetIndex() - 1); err != nil || before > first.GetTerm() {
		return fmt.Errorf("entry %d of term %d does not continue the entries from %d to %d", first.GetIndex(), first.GetTerm(), s.base+1, s.last())
	}
	return nil
}

func (s *store) confState() *pb.ConfState { return pb.EnsureConfState(&pb.ConfState{Voters: s.voters}) }

// InitialState implements raft.Storage. The voters never change.
func (s *store) InitialState() (*pb.HardState, *pb.ConfState, error) {
	return &pb.HardState{Term: new(s.term), Vote: new(s.vote), Commit: new(s.base)}, s.confState(), nil
}

func (s *store) last() uint64 {
	last, _ := s.LastIndex() // cannot fail in memory
	return last
}

func (s *store) apply(change *pb.Message, size int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.term, s.vote, s.tail = change.GetTerm(), change.GetVote(), s.tail+size
	if snapshot := change.Snapshot; snapshot != nil {
		s.MemoryStorage, s.based, s.base, s.tail = raft.NewMemoryStorage(), true, snapshot.GetMetadata().GetIndex(), 0
		if err := s.ApplySnapshot(snapshot); err != nil {
			return err
		}
	}
	return s.Append(change.Entries)
}

// write makes a change durable, as a whole or not at all, and returns its size.
// If the disk has lost earlier ones, it first writes them anew from memory.
func (s *store) write(change *pb.Message) (int, error) {
	if s.journal.lost && change.Snapshot == nil {
		whole, err := s.all()
		if whole.Vote = new(s.vote); err == nil {
			_, err = s.write(whole)
		}
		if err != nil {
			return 0, err
		}
	}
	data, err := proto.Marshal(change)
	if err != nil {
		return 0, err
	}
	if change.Snapshot == nil {
		return len(data), s.journal.add(data)
	}
	at, err := s.journal.restart(data)
	if err == nil {
		s.baseAt = at
	}
	return len(data), err
}

// save is write, and then changes the state.
func (s *store) save(change *pb.Message) error {
	size, err := s.write(change)
	if err != nil {
		return err
	}
	return s.apply(change, size)
}

// compact lets data stand for the entries up to index, which have been applied.
// Those since the snapshot before stay in memory, for followers that are a little behind.
func (s *store) compact(index uint64, data []byte) error {
	term, err := s.Term(index)
	if err != nil {
		return err
	}
	change := &pb.Message{Term: new(s.term), Vote: new(s.vote), Snapshot: &pb.Snapshot{Data: data, Metadata: &pb.SnapshotMetadata{Index: &index, Term: &term}}}
	if change.Entries, err = s.after(index); err != nil {
		return err
	}
	if _, err := s.write(change); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err = s.CreateSnapshot(index, nil, data)
	if first, _ := s.FirstIndex(); err == nil && s.base >= first {
		err = s.Compact(s.base)
	}
	s.base, s.tail = index, 0
	return err
}

// trim frees the disk of what the latest snapshot stands for.
func (s *store) trim() error { return s.journal.trim(s.baseAt) }

func (s *store) after(index uint64) ([]*pb.Entry, error) {
	if last := s.last(); last > index {
		return s.Entries(index+1, last+1, math.MaxUint64)
	}
	return nil, nil
}

// all returns the whole state, but for the vote, as one change.
func (s *store) all() (whole *pb.Message, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	whole = &pb.Message{Term: new(s.term)}
	if whole.Snapshot, err = s.Snapshot(); err == nil {
		whole.Entries, err = s.after(s.base)
	}
	return whole, err
}
