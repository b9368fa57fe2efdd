// Package log keeps record batches on disk, in order, and gives back the bytes that arrived.
//
// A log is a directory. Each <first offset>.log in it is a segment: a sealed,
// empty disk.Format header, then batches. A full segment is synced and gets a
// <first offset>.sum, so that opening reads only the last one and a few summaries. A summary can
// always be rebuilt from the batches. The file origin says where a log begins
// that has had records deleted.
//
// Kafka's CRC leaves out a batch's offset, length and leader epoch. A changed offset
// or length breaks the chain of batches. A changed epoch could hide that two replicas
// differ, so on disk it is folded into the CRC; see record.FoldEpochs.
package log

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/internal/record"
)

const (
	// MaxBatch is the largest batch that a client may send, as in Kafka.
	MaxBatch = 1<<20 + 12

	// DefaultSegmentBytes is what a size of 0 stands for.
	DefaultSegmentBytes = 64 << 20
)

// Log may be read and synced by many goroutines, while one at a time calls the
// methods that change it.
type Log struct {
	fs           disk.FS
	dir          string
	segmentBytes atomic.Int64

	// layout is held shared while files are in use, and alone to swap or cut them.
	layout sync.RWMutex
	active disk.File // of the last segment; nil before the first
	// surplus lists the segments that lie beyond a flaw.
	surplus []int64

	// These belong to whoever changes the log.
	leftovers []int64 // segments that were deleted or merged, and are still on disk
	compacted int64
	// begun is when the last segment got its first batch, if that was in this run.
	begun time.Time
	// aside is the suffix for the files of a cut that is under way.
	aside string
	// unloaded is set while the last load has failed. Its Offset is how far the next should go.
	unloaded *DamageError

	rebuilding sync.Mutex // is held to write a full segment's lost summary

	syncing  sync.Mutex
	newNames bool // the directory has changed since it was synced

	mu       sync.Mutex
	origin   origin
	version  int64 // rises whenever full segments change, which takes the writer too
	purges   int64 // rises whenever compaction may have dropped a tombstone or a marker
	segments []*segment
	cached   []*segment // the full ones that have their index, oldest first
	unread   int64
	history  history
	end      int64
	synced   int64
	flaw     Flaw
	arriving *Arrival // which is then the flaw
	broken   error    // sticky, since a failed fsync may drop pages and then succeed
}

// New returns an empty log, whose directory is made with the first batch. The
// parent directory must exist. A segmentBytes of 0 means 64 MiB.
func New(fs disk.FS, dir string, segmentBytes int64) *Log {
	l := &Log{fs: fs, dir: dir}
	l.SetSegmentBytes(segmentBytes)
	return l
}

// SetSegmentBytes changes the size at which a segment is full.
func (l *Log) SetSegmentBytes(size int64) { l.segmentBytes.Store(cmp.Or(size, DefaultSegmentBytes)) }

// Open reads the log in dir, if there is one, up to its first flaw. It changes
// nothing on disk, but syncs what a killed process left unsynced.
func Open(fs disk.FS, dir string, segmentBytes int64) (*Log, error) {
	l := New(fs, dir, segmentBytes)
	err := l.load(math.MaxInt64, quick)
	if err == nil {
		err = l.Sync()
	}
	if err != nil {
		return nil, fmt.Errorf("open log %s: %w", dir, errors.Join(err, l.Close()))
	}
	return l, nil
}

// Close releases the log's file, without a sync.
func (l *Log) Close() error {
	l.layout.Lock()
	defer l.layout.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.broken = errClosed
	return l.closeActive()
}

var errClosed = errors.New("log is closed")

func (l *Log) closed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return errors.Is(l.broken, errClosed)
}

func (l *Log) closeActive() error {
	if l.active == nil {
		return nil
	}
	defer func() { l.active = nil }()
	return l.active.Close()
}

// End is the offset that the next record gets.
func (l *Log) End() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.end
}

// Synced is the offset below which all outlives a power cut.
func (l *Log) Synced() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.synced
}

// Append writes whole batches that continue the log's offsets, after cutting
// off any flaw. If it fails, the log has at most some of them, each whole, and not the last.
// Nobody else may use the bytes during the call.
func (l *Log) Append(batches []byte) error {
	// A leader's compaction may have joined offsets that we have to some that we lack.
	if b, rest, err := record.Split(batches); err == nil && b.Count() == 0 && b.BaseOffset() < l.End() && l.End() < b.EndOffset() {
		batches = append(record.Filler(l.End(), b.EndOffset(), b.LeaderEpoch()), rest...)
	}
	if err := l.follows(batches); err != nil {
		return err
	}
	for len(batches) > 0 {
		n, err := l.fill(batches)
		if err != nil {
			return fmt.Errorf("append to %s: %w", l.dir, err)
		}
		batches = batches[n:]
	}
	return nil
}

// fill writes the first of the batches, and as many more as fit in its segment.
func (l *Log) fill(batches []byte) (n int, err error) {
	limit := l.segmentBytes.Load()
	n, _ = record.Size(batches) // follows has checked
	if err := l.makeRoom(limit - int64(n)); err != nil {
		return 0, err
	}
	last := l.segments[len(l.segments)-1]
	for n < len(batches) {
		next, _ := record.Size(batches[n:])
		if last.Size+int64(n+next) > limit {
			break
		}
		n += next
	}
	err = writeBatches(l.active, batches[:n], last.Size)

	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.flaw = Torn
		return 0, err
	}
	for rest, now := batches[:n], time.Now(); len(rest) > 0; {
		var b record.Batch
		b, rest, _ = record.Split(rest)
		l.admit(b, now)
	}
	return n, nil
}

// admit counts a batch that has been written. Its header will do, unless it is a marker. mu must be held.
func (l *Log) admit(b record.Batch, now time.Time) {
	last := l.segments[len(l.segments)-1]
	if len(last.Marks) == 0 {
		l.begun = now
	}
	last.add(b, l.history.add(b, now))
	l.end = b.EndOffset()
}

func (l *Log) follows(batches []byte) error {
	end, epoch, err := l.tip()
	for err == nil && len(batches) > 0 {
		var b record.Batch
		if b, batches, err = record.Split(batches); err == nil {
			err = l.continues(b, end, epoch)
			end, epoch = b.EndOffset(), b.LeaderEpoch()
		}
	}
	return err
}

// tip returns what the next batch must continue, or why there can be none.
func (l *Log) tip() (end int64, epoch int32, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.end, l.history.Epochs.Last(), l.broken
}

func (l *Log) continues(b record.Batch, end int64, epoch int32) error {
	if b.BaseOffset() != end || b.LeaderEpoch() < epoch {
		return fmt.Errorf("batch at offset %d, epoch %d does not continue %s at offset %d, epoch %d",
			b.BaseOffset(), b.LeaderEpoch(), l.dir, end, epoch)
	}
	return nil
}

// Sync makes all that was appended before the call outlive a power cut. A failure
// is a *DamageError, after which the log is unusable until Condemn.
func (l *Log) Sync() error {
	l.layout.RLock()
	defer l.layout.RUnlock()
	l.syncing.Lock()
	defer l.syncing.Unlock()

	l.mu.Lock()
	end, synced, err := l.end, l.synced, l.broken
	l.mu.Unlock()
	if err != nil || end == synced {
		return err
	}
	err = l.active.Sync()
	if err == nil && l.newNames {
		err = errors.Join(l.fs.SyncDir(l.dir), l.fs.SyncDir(path.Dir(l.dir)))
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.broken = &DamageError{l.dir, synced, fmt.Errorf("sync: %w", err)}
		return l.broken
	}
	l.synced, l.newNames = end, false
	return nil
}
