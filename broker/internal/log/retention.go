package log

import (
	"errors"
	"path"
	"slices"

	"github.com/onceward/onceward/broker/internal/disk"
)

// Expired returns the offset below which whole segments can go: each has only
// records from before the given time, or the log is still maxBytes long without
// it. A negative maxBytes sets no limit. It is at most upTo.
func (l *Log) Expired(before, maxBytes, upTo int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	var size int64
	for _, s := range l.segments {
		size += s.Size
	}
	start := l.origin.Base
	for i, s := range l.segments {
		size -= s.Size
		surplus := maxBytes >= 0 && size >= maxBytes
		if l.endOf(i) > upTo || !surplus && s.MaxTime >= before {
			break
		}
		if surplus || s.MaxTime >= 0 { // records without a time go only with later ones
			start = l.endOf(i)
		}
	}
	return start
}

func (l *Log) endOf(segment int) int64 {
	if segment+1 < len(l.segments) {
		return l.segments[segment+1].Base
	}
	return l.end
}

// DeleteBefore durably moves the log's start up to offset, and frees the
// segments that lie wholly below. Epochs and producers are remembered.
func (l *Log) DeleteBefore(offset int64) error {
	if offset = min(offset, l.End()); offset <= l.Start() {
		return nil
	}
	err := l.Sync()
	if err == nil && offset == l.end {
		err = l.Roll()
	}
	if err != nil {
		return err
	}
	o := l.origin
	o.Start = offset
	dropped := l.segmentAt(offset)
	if dropped > 0 {
		o.Base = l.segments[dropped].Base
		if o.History, err = l.historyAfter(l.segments[dropped-1], o.Base); err != nil {
			return err
		}
	}
	l.layout.Lock()
	defer l.layout.Unlock()
	if err := l.writeOrigin(o); err != nil {
		return err
	}
	l.replace(0, dropped)
	return l.sweep()
}

// replace puts with in place of the segments from i up to j. Those whose name it does not take over await sweep.
func (l *Log) replace(i, j int, with ...*segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments[i+len(with) : j] {
		l.leftovers = append(l.leftovers, s.Base)
	}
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
