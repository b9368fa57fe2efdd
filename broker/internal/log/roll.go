package log

import (
	"time"

	"github.com/onceward/onceward/broker/internal/disk"
)

// Roll counts the last segment as full, unless it is empty.
func (l *Log) Roll() error { return l.makeRoom(0) }

// RollIfOlder is Roll if the last segment was begun longer ago than age. For one
// of an earlier run, it goes by the first record's time.
func (l *Log) RollIfOlder(age time.Duration, now time.Time) error {
	n := len(l.segments)
	if n == 0 || len(l.segments[n-1].Marks) == 0 || l.Flaw() != None {
		return nil
	}
	if l.begun.IsZero() {
		l.begun = time.UnixMilli(min(max(l.segments[n-1].FirstTime, 0), now.UnixMilli()))
	}
	if now.Sub(l.begun) <= age {
		return nil
	}
	return l.Roll()
}

// makeRoom leaves an active segment that has its header and nothing after its
// last batch, and is empty or at most full bytes long.
func (l *Log) makeRoom(full int64) error {
	if flaw := l.Flaw(); flaw != None {
		if err := l.cut(flaw != Torn); err != nil {
			return err
		}
	}
	if n := len(l.segments); n == 0 || len(l.segments[n-1].Marks) > 0 && l.segments[n-1].Size > full {
		if err := l.roll(); err != nil {
			return err
		}
	}
	if last := l.segments[len(l.segments)-1]; last.Size == 0 {
		if _, err := l.active.WriteAt(segmentFormat.Seal(nil), 0); err != nil {
			return err
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		last.Size = disk.Overhead
	}
	return nil
}

func (l *Log) roll() error {
	if err := l.Sync(); err != nil {
		return err
	}
	err := l.fs.Mkdir(l.dir)
	if n := len(l.segments); err == nil && n > 0 {
		err = l.writeSummary(l.segments[n-1])
	}
	if err != nil {
		return err
	}
	file, err := l.fs.Create(l.name(l.end, segmentSuffix))
	if err != nil {
		return err
	}
	l.layout.Lock()
	defer l.layout.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	err = l.closeActive()
	l.active, l.newNames = file, true
	if n := len(l.segments); n > 0 {
		l.cache(l.segments[n-1])
	}
	l.segments = append(l.segments, newSegment(l.end))
	return err
}

func (l *Log) writeSummary(s *segment) error {
	l.mu.Lock()
	sum, err := summarise(s, l.end, &l.history)
	l.mu.Unlock()
	if err != nil {
		return err
	}
	return l.saveSummary(sum)
}
