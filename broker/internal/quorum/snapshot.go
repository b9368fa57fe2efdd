package quorum

import (
	"cmp"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/onceward/onceward/broker/internal/controller"
)

// A snapshot is taken after so many entries, or bytes of them.
const (
	snapshotEntries = 1024
	snapshotBytes   = 4 << 20
)

// install takes the image from a snapshot that is ahead of it.
func (l *loop) install(snapshot *pb.Snapshot) error {
	index := snapshot.GetMetadata().GetIndex()
	if index <= l.applied {
		return nil
	}
	image, err := controller.Restore(snapshot.GetData())
	if err == nil {
		l.applied = index
		l.publish(image)
	}
	return err
}

// compact takes a snapshot if one is due, and trims the log. The node can go on
// without either, so after a failure it only tries again later.
func (l *loop) compact() {
	if l.ticks < l.compactAfter {
		return
	}
	var err error
	// The image can be ahead of a log that was copied anew, until the commits are known again.
	if l.applied > l.store.base && l.applied == l.node.BasicStatus().Applied &&
		(l.applied-l.store.base >= uint64(cmp.Or(l.SnapshotEntries, snapshotEntries)) || l.store.tail >= snapshotBytes) {
		var data []byte
		if data, err = l.View().Snapshot(); err == nil {
			err = l.store.compact(l.applied, data)
		}
	}
	if err == nil {
		err = l.store.trim()
	}
	if err != nil {
		l.Logger.Warn("cannot trim the controller's log for now", "error", err)
		l.compactAfter = l.ticks + sessionTicks
	}
}
