package quorum

import (
	"cmp"
	"errors"
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/disk"
)

// The Raft library trusts what it is given, and panics on what it finds
// impossible. So all that comes from a peer or the disk is checked here first.

const (
	messageVersion = 1
	// maxCount is above any real term or index, and far from wrapping around.
	maxCount = 1 << 56
	// readCounter is the size of a heartbeat's context.
	readCounter = 8
)

var (
	errMalformed = errors.New("malformed Raft message")
	errOtherSize = errors.New("every node must be given the same nodes as peers")
)

// encode returns a version byte, the number of voters as a byte, and m.
func (q *Quorum) encode(m *pb.Message) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend([]byte{messageVersion, byte(len(q.Voters))}, m)
}

func (q *Quorum) decode(body []byte) (*pb.Message, error) {
	switch {
	case len(body) < 2:
		return nil, errMalformed
	case body[0] > messageVersion:
		return nil, fmt.Errorf("message of version %d: %w", body[0], disk.ErrNewer)
	case int(body[1]) != len(q.Voters):
		return nil, fmt.Errorf("its cluster has %d nodes, and that of node %d has %d: %w", body[1], q.Self, len(q.Voters), errOtherSize)
	}
	var m pb.Message
	return &m, proto.Unmarshal(body[2:], &m)
}

// checkMessage returns an error for what no sound peer sends, whatever its state.
func checkMessage(m *pb.Message) error {
	// Proposals and reads have no term, as followers pass them on.
	sound := (m.GetTerm() == 0) == (m.GetType() == pb.MsgProp || m.GetType() == pb.MsgReadIndex) && max(m.GetTerm(), m.GetIndex()) < maxCount
	var err error
	switch m.GetType() {
	case pb.MsgProp:
		sound = sound && len(m.Entries) > 0
		for _, e := range m.Entries {
			err = cmp.Or(err, checkCommand(e))
		}
	case pb.MsgReadIndex, pb.MsgReadIndexResp:
		sound = sound && len(m.Entries) == 1
	case pb.MsgApp:
		err = checkEntries(m.Entries, m.GetIndex(), m.GetLogTerm(), m.GetTerm())
	case pb.MsgSnap:
		sound, err = sound && m.Snapshot.GetMetadata().GetIndex() > 0, checkSnapshot(m.Snapshot, m.GetTerm())
	case pb.MsgHeartbeat, pb.MsgHeartbeatResp:
		sound = sound && (len(m.Context) == 0 || len(m.Context) == readCounter)
	case pb.MsgAppResp, pb.MsgPreVote, pb.MsgPreVoteResp, pb.MsgVote, pb.MsgVoteResp, pb.MsgTimeoutNow:
	default:
		sound = false
	}
	if !sound {
		return fmt.Errorf("%w: %v", errMalformed, m.GetType())
	}
	return err
}

// checkChange is checkMessage for one of the store's changes.
func checkChange(change *pb.Message) error {
	if change.GetTerm() >= 2*maxCount {
		return errMalformed
	}
	if s := change.Snapshot; s != nil {
		return cmp.Or(checkSnapshot(s, change.GetTerm()), checkEntries(change.Entries, s.GetMetadata().GetIndex(), s.GetMetadata().GetTerm(), change.GetTerm()))
	}
	if len(change.Entries) == 0 {
		return nil
	}
	return checkEntries(change.Entries, max(change.Entries[0].GetIndex(), 1)-1, 0, change.GetTerm())
}

// checkSnapshot accepts an empty one, which stands for the time before the first entry.
func checkSnapshot(s *pb.Snapshot, latestTerm uint64) (err error) {
	index, term := s.GetMetadata().GetIndex(), s.GetMetadata().GetTerm()
	if index >= maxCount || term > latestTerm || (index == 0) != (term == 0) {
		return fmt.Errorf("%w: snapshot at entry %d of term %d, in term %d", errMalformed, index, term, latestTerm)
	}
	if index > 0 {
		_, err = controller.Restore(s.GetData())
	}
	return err
}

// checkEntries is for entries that follow one with the given index and term.
func checkEntries(entries []*pb.Entry, index, term, latestTerm uint64) error {
	for _, e := range entries {
		if e.GetIndex() != index+1 || e.GetTerm() < max(term, 1) || e.GetTerm() > latestTerm {
			return fmt.Errorf("%w: entry %d of term %d follows entry %d of term %d, in term %d", errMalformed, e.GetIndex(), e.GetTerm(), index, term, latestTerm)
		}
		if err := checkCommand(e); err != nil {
			return err
		}
		index, term = e.GetIndex(), e.GetTerm()
	}
	return nil
}

func checkCommand(e *pb.Entry) (err error) {
	if e.GetType() != pb.EntryNormal {
		return fmt.Errorf("%w: a change of voters", errMalformed)
	}
	if len(e.GetData()) > 0 {
		_, err = controller.Decode(e.GetData())
	}
	return err
}
