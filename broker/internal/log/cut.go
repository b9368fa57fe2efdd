package log

import (
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/broker/internal/disk"
)

// Truncate durably drops the batch that holds offset, and all later ones. The
// epoch table and producer state go back with it. With keep, the bytes are set
// aside. If it meets damage before offset, it drops nothing and returns a *DamageError.
func (l *Log) Truncate(offset int64, keep bool) error {
	if offset >= l.End() {
		return nil
	}
	keep = keep || l.Flaw() > Torn
	if offset < l.Base() {
		return l.restartAt(origin{}, keep)
	}
	err := l.load(offset, quick)
	if err == nil && l.End() < offset && l.Flaw() != unwanted {
		return &DamageError{l.dir, l.End(), disk.ErrDamaged}
	}
	if err == nil {
		err = l.cut(keep)
	}
	if o := l.origin; err == nil && max(o.Start, o.Ripening) > l.end {
		o.Start, o.Ripe, o.Ripening = min(o.Start, l.end), min(o.Ripe, l.end), min(o.Ripening, l.end)
		err = l.writeOrigin(o)
	}
	if err != nil {
		return fmt.Errorf("truncate %s to offset %d: %w", l.dir, offset, err)
	}
	return nil
}

// Condemn ends the log before the batch that holds offset, which the disk has
// failed to keep. The rest stays on disk until the next Append, which sets aside
// what had been synced.
func (l *Log) Condemn(offset int64) error {
	neverSynced := offset >= l.Synced() && l.Flaw() <= Torn
	if offset = min(offset, l.End()); l.unloaded != nil {
		offset, neverSynced = l.unloaded.Offset, false
	}
	if err := l.load(offset, thorough); err != nil || len(l.segments) == 0 {
		return err
	}
	l.mu.Lock()
	if neverSynced && l.flaw == unwanted {
		l.flaw = Torn
	}
	l.mu.Unlock()
	// Without its summary, the next Open reads the segment and finds the flaw too.
	return l.removeSummary(l.segments[len(l.segments)-1].Base)
}

func (l *Log) removeSummary(base int64) error {
	return disk.IgnoreMissing(l.fs.Remove(l.name(base, summarySuffix)))
}

// cut removes what lies after the log's end. With keep, those bytes are set aside.
func (l *Log) cut(keep bool) error {
	l.layout.Lock()
	defer l.layout.Unlock()
	l.mu.Lock()
	l.arriving = nil
	l.mu.Unlock()
	if keep {
		if err := l.beginCut(); err != nil {
			return err
		}
	}
	if len(l.leftovers) > 0 { // or they could pass for segments, once the log is shorter
		if err := l.sweep(); err != nil {
			return err
		}
	}
	// From the back, so that a crash in between leaves a prefix of the log.
	for i, base := range slices.Backward(l.surplus) {
		err := l.removeSummary(base)
		if name := l.name(base, segmentSuffix); err == nil && keep {
			err = l.fs.Rename(name, l.name(base, l.aside))
		} else if err == nil {
			err = l.fs.Remove(name)
		}
		if err != nil {
			return err
		}
		l.surplus = l.surplus[:i]
	}
	if n := len(l.segments); n > 0 {
		if err := l.cutSegment(l.segments[n-1], keep); err != nil {
			return err
		}
	}
	if l.aside = ""; keep {
		_ = l.PruneAside(time.Now()) // or the next cut does
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flaw = None
	return nil
}

func (l *Log) cutSegment(s *segment, keep bool) error {
	err := l.removeSummary(s.Base)
	if err == nil && keep {
		err = l.copyTail(s.Size, l.name(l.end, ".tail"+l.aside))
	}
	if err == nil {
		err = l.fs.SyncDir(l.dir)
	}
	if err == nil {
		err = l.active.Truncate(s.Size)
	}
	if err != nil {
		return err
	}
	if err = l.active.Sync(); err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.broken = &DamageError{l.dir, l.synced, err}
		return l.broken
	}
	return nil
}
