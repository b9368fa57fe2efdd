package log

import (
	"errors"
	"path"
	"slices"
	"syscall"

	"github.com/onceward/onceward/broker/internal/disk"
)

// Expired returns the offset below which whole segments can go: each has only
// records from before the given time, or the log is still maxBytes long without
// it. A negative maxBytes sets no limit. It is at most upTo.
func (l *Log) Expired(before, maxBytes, upTo int64) (start int64, err error) {
	defer l.inspect()()
	var size int64
	if maxBytes >= 0 {
		if size, err = l.size(); err != nil {
			return 0, err
		}
	}
	start = l.origin.Base
	for i := range l.segments {
		s, err := l.outlineOf(i)
		if err != nil {
			return start, err
		}
		size -= s.batchBytes()
		surplus := maxBytes >= 0 && size >= maxBytes
		if l.endOf(i) > upTo || !surplus && s.MaxTime >= before {
			break
		}
		if surplus || s.MaxTime >= 0 { // records without a time go only with later ones
			start = l.endOf(i)
		}
	}
	return start, nil
}

func (l *Log) endOf(segment int) int64 {
	if segment+1 < len(l.segments) {
		return l.segments[segment+1].Base
	}
	return l.end
}

// DeleteBefore durably moves the log's start up to offset, and frees the
// segments that lie wholly below. Producers are remembered, and the last KeptEpochs.
func (l *Log) DeleteBefore(offset int64) error {
	if offset = min(offset, l.End()); offset <= l.Start() {
		return nil
	}
	if err := l.Sync(); err != nil {
		return err
	}
	if offset == l.end {
		if err := l.Roll(); err != nil { // on a full disk, the other segments can still make room
			return errors.Join(err, l.moveStart(max(l.Start(), l.segments[len(l.segments)-1].Base)))
		}
	}
	return l.moveStart(offset)
}

func (l *Log) moveStart(offset int64) error {
	o := l.origin
	o.Start = offset
	dropped := l.segmentAt(offset)
	if dropped > 0 {
		sum, err := l.summaryOf(dropped - 1)
		if err != nil {
			return err
		}
		o.Base, o.History = sum.End, sum.history
	}
	l.layout.Lock()
	defer l.layout.Unlock()
	err := l.writeOrigin(o)
	if errors.Is(err, syscall.ENOSPC) && dropped > 0 { // the origin is smaller than the summary that it was taken from
		if err = l.removeSummary(l.segments[dropped-1].Base); err == nil {
			err = l.writeOrigin(o)
		}
	}
	if err != nil {
		return err
	}
	l.replace(0, dropped)
	l.mu.Lock()
	l.history.Epochs = l.history.Epochs.trimmed(o.Base)
	l.mu.Unlock()
	return l.sweep()
}

// replace puts with in place of the segments from i up to j. Those whose name it does not take over await sweep.
func (l *Log) replace(i, j int, with ...*segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments[i+len(with) : j] {
		l.leftovers = append(l.leftovers, s.Base)
	}
	l.cached = slices.DeleteFunc(l.cached, func(s *segment) bool { return slices.Contains(l.segments[i:j], s) })
	l.segments = slices.Replace(l.segments, i, j, with...)
	l.version++
}

// sweep removes the files of segments that have been deleted or merged.
func (l *Log) sweep() error {
	if err := l.fs.SyncDir(l.dir); err != nil { // what replaces them must be there to stay
		return err
	}
	for len(l.leftovers) > 0 {
		base := l.leftovers[0]
		if err := errors.Join(l.removeSummary(base), disk.IgnoreMissing(l.fs.Remove(l.name(base, segmentSuffix)))); err != nil {
			return err
		}
		l.leftovers = l.leftovers[1:]
	}
	return l.fs.SyncDir(l.dir)
}

// Destroy closes the log and removes its directory.
func (l *Log) Destroy() error {
	_ = l.Close() // nothing of it is wanted
	names, err := l.fs.List(l.dir)
	for _, name := range names {
		err = errors.Join(err, l.fs.Remove(path.Join(l.dir, name)))
	}
	return errors.Join(err, disk.IgnoreMissing(l.fs.Remove(l.dir)), l.fs.SyncDir(path.Dir(l.dir)))
}
