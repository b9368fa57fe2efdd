package log

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Flaw is what lies on disk after the log's end.
type Flaw int

const (
	// None means nothing.
	None Flaw = iota
	// Torn means the start of a write that never finished, and so was never synced.
	Torn
	// Corrupt means bytes that may once have been synced batches.
	Corrupt
	// unwanted means a sound batch beyond the limit of a load.
	unwanted
)

// checkedSegments is how many of the newest full segments a quick load compares
// with their summaries. The older are taken on trust until they are read.
const checkedSegments = 16

// depth is how much of a log a load looks at.
type depth bool

const quick, thorough depth = false, true

// Flaw tells why the log ends where it does.
func (l *Log) Flaw() Flaw {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.flaw
}

// load rebuilds all state from the batches on disk that end by limit.
func (l *Log) load(limit int64, d depth) (err error) {
	l.layout.Lock()
	defer l.layout.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if errors.Is(l.broken, errClosed) {
		return errClosed
	}
	reach := min(limit, l.end)
	if l.unloaded != nil {
		reach = min(limit, l.unloaded.Offset)
	}
	defer func() {
		if l.broken, l.unloaded = nil, nil; err != nil {
			l.unloaded = &DamageError{l.dir, reach, err}
			l.broken = l.unloaded
			l.segments, l.cached, l.history, l.end, l.origin = nil, nil, history{}, 0, origin{}
		}
		l.synced = max(min(l.synced, l.end), l.origin.Base)
		l.compacted = min(l.compacted, l.end)
	}()

	_ = l.closeActive() // nothing is buffered in it
	l.segments, l.leftovers, l.history, l.flaw, l.newNames = nil, nil, history{}, None, true
	l.cached, l.arriving = nil, nil
	l.version++
	if l.origin, err = l.readOrigin(); err != nil {
		return err
	}
	names, err := l.fs.List(l.dir)
	if err != nil {
		return err
	}
	l.surplus, l.end = bases(names, segmentSuffix), l.origin.Base
	latest := l.origin.History
	// Only their summaries tell merged segments from the leftovers that lie within them.
	if d == quick && !l.origin.Merged {
		if latest, err = l.trustOldSegments(bases(names, summarySuffix), limit); err != nil {
			return err
		}
	}
	if err := l.loadSegments(latest, limit); err != nil {
		return err
	}
	l.history.Epochs = l.history.Epochs.trimmed(l.origin.Base) // as a summary may be older than the origin
	if len(l.surplus) > 0 && l.flaw != unwanted {
		l.flaw = Corrupt
	}
	return nil
}

func (l *Log) passLeftovers() {
	for len(l.surplus) > 0 && l.surplus[0] < l.end {
		l.leftovers, l.surplus = append(l.leftovers, l.surplus[0]), l.surplus[1:]
	}
}

// trustOldSegments takes them by their names, and returns the history up to where it stopped.
func (l *Log) trustOldSegments(summarised []int64, limit int64) (json.RawMessage, error) {
	l.passLeftovers()
	summarised = slices.DeleteFunc(summarised, func(base int64) bool { return base < l.end })
	n := 0
	for n < len(summarised) && n+1 < len(l.surplus) && summarised[n] == l.surplus[n] && l.surplus[n+1] <= limit {
		n++
	}
	if n -= checkedSegments; n <= 0 || l.surplus[0] != l.end {
		return l.origin.History, nil
	}
	sum, err := l.readSummary(l.surplus[n-1], l.surplus[n])
	if sum == nil {
		return l.origin.History, err
	}
	for _, base := range l.surplus[:n] {
		l.segments = append(l.segments, &segment{Base: base})
	}
	l.end, l.surplus = sum.End, slices.Clone(l.surplus[n:])
	return sum.history, nil
}

// loadSegments goes on from the log's end, up to which latest is the history.
func (l *Log) loadSegments(latest json.RawMessage, limit int64) error {
	decode := func() (err error) { // which is put off until a segment has to be read
		if latest != nil {
			l.history, err = decodeHistory(latest)
			latest = nil
		}
		return err
	}
	for l.flaw == None {
		if l.passLeftovers(); len(l.surplus) == 0 || l.surplus[0] != l.end {
			break
		}
		if n := len(l.segments); n > 0 && l.segments[n-1].index != nil {
			l.segments[n-1].Stable = l.history.firstOpen(l.end)
			l.cache(l.segments[n-1])
		}
		if l.surplus = l.surplus[1:]; len(l.surplus) > 0 && l.surplus[0] <= limit {
			if sum, err := l.readSummary(l.end, l.surplus[0]); err != nil {
				return err
			} else if sum != nil {
				l.segments, l.end, latest = append(l.segments, &segment{Base: sum.Base, outline: sum.Outline}), sum.End, sum.history
				continue
			}
		}
		if err := decode(); err != nil {
			return err
		}
		if err := l.activate(limit); err != nil {
			return err
		}
	}
	return decode()
}

// activate reads the segment that starts at the log's end, and makes it the active one.
func (l *Log) activate(limit int64) error {
	_ = l.closeActive()
	name := l.name(l.end, segmentSuffix)
	file, err := l.fs.Open(name)
	if err != nil {
		return err
	}
	s := newSegment(l.end)
	l.active, l.segments, l.unread = file, append(l.segments, s), s.Base
	if l.end, l.flaw, err = s.scan(file, &l.history, limit); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// Reload tries again if the log's files could not be read, and it has passed for empty since.
func (l *Log) Reload() error {
	if l.unloaded == nil {
		return nil
	}
	return l.Condemn(l.unloaded.Offset)
}

// Unread is the offset below which the log's batches were not read when it was opened.
func (l *Log) Unread() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unread
}
