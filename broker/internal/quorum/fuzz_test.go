package quorum

import (
	"encoding/binary"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/broker/internal/simdisk"
)

// FuzzMessages plays sequences of well-formed messages with small numbers, which get far deeper than random bytes.
func FuzzMessages(f *testing.F) {
	f.Add([]byte{255, 0, 0, 0, 0, 0, 15, 0, 0, 0, 0, 1, 9, 1, 0, 0, 9, 0, 9, 129, 0, 0, 9, 0})                   // both peers confirm reads never asked
	f.Add([]byte{255, 0, 0, 0, 0, 0, 4, 1, 9, 0, 0, 0, 9, 1, 0, 0, 0, 0})                                        // a peer holds entries never sent
	f.Add([]byte{3, 1, 0, 0, 0, 3, 3, 66, 0, 0, 0, 1, 8, 2, 0, 0, 3, 0})                                         // a commit beyond a log that was just cut
	f.Add([]byte{3, 1, 0, 0, 3, 3, 7, 2, 9, 1, 0, 0, 3, 2, 9, 1, 12, 3, 254, 0, 0, 0, 0, 0, 255, 0, 0, 0, 0, 0}) // snapshots, taken and received
	f.Fuzz(func(t *testing.T, script []byte) {
		fs := simdisk.NewMemory()
		b, err := newBench(t, fs)
		must(t, err)
		for script = script[:min(len(script), 300)]; len(script) >= 6; script = script[6:] {
			switch script[0] {
			case 255:
				b.win()
			case 254:
				b, err = newBench(t, fs)
				must(t, err)
			case 253:
				for range electionTicks {
					b.onTick(1)
				}
			default:
				if b.from(2+uint64(script[1]>>7), scripted(t, script)); script[1]&64 == 0 {
					b.settle()
				}
			}
		}
		b.settle()
		_, err = newBench(t, fs)
		must(t, err)
	})
}

// scripted reads type, term, index, log term, commit, and the number of entries.
func scripted(t *testing.T, s []byte) *pb.Message {
	kind, term, index, logTerm, commit := pb.MessageType(s[0]%24), uint64(s[1]%8), uint64(s[2]%16), uint64(s[3]%8), uint64(s[4]%16)
	m := &pb.Message{
		Type: &kind, Term: &term, Index: &index, LogTerm: &logTerm, Commit: &commit, RejectHint: &commit, Reject: new(s[5]&128 != 0),
		Entries: entries(t, term-uint64(s[5]>>6&1), index+1, index+uint64(s[5]%4)),
	}
	if commit > 0 {
		m.Context = binary.LittleEndian.AppendUint64(nil, commit)
	}
	if kind == pb.MsgSnap {
		m.Snapshot = snapshotAt(t, logTerm, index)
	}
	return m
}

func FuzzReceive(f *testing.F) {
	for kind := range pb.MessageType(24) {
		for term := range uint64(3) {
			m := &pb.Message{Type: &kind, Term: &term, From: new(uint64(2)), To: new(uint64(1)), Context: make([]byte, term), Entries: entries(f, 1, 1, term)}
			if term == 2 {
				m.Snapshot = snapshotAt(f, 1, 7)
			}
			body, err := proto.MarshalOptions{}.MarshalAppend([]byte{messageVersion, 3}, m)
			must(f, err)
			f.Add(body, term > 0 && kind != pb.MsgProp)
		}
	}
	f.Fuzz(func(t *testing.T, body []byte, leads bool) {
		b, err := newBench(t, simdisk.NewMemory())
		if must(t, err); leads {
			b.win()
		}
		b.take(body)
		b.settle()
		b.win()
	})
}

// FuzzChanges covers what is read from the disk, and what a peer offers to a node that has lost its log.
func FuzzChanges(f *testing.F) {
	marshal := func(term uint64, snapshot *pb.Snapshot, list []*pb.Entry) []byte {
		data, err := proto.Marshal(&pb.Message{Term: &term, Snapshot: snapshot, Entries: list})
		must(f, err)
		return data
	}
	f.Add(marshal(1, nil, entries(f, 1, 1, 3)), marshal(2, nil, entries(f, 2, 3, 4)))
	f.Add(marshal(2, snapshotAt(f, 1, 5), entries(f, 2, 6, 7)), marshal(2, nil, entries(f, 2, 9, 9)))
	f.Add(marshal(2, nil, entries(f, 2, 1, 2)), marshal(2, snapshotAt(f, 2, 5), entries(f, 2, 8, 9)))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		fs := simdisk.NewMemory()
		s := openStore(t, fs)
		must(t, s.journal.add(first), s.journal.add(second))
		if b, err := newBench(t, fs); err == nil {
			b.win()
		}
		b, err := newBench(t, simdisk.NewMemory())
		must(t, err)
		if offer, err := b.parseOffer(append([]byte{messageVersion, 3}, first...)); err == nil {
			must(t, b.store.save(offer), b.start())
			b.win()
		}
	})
}
