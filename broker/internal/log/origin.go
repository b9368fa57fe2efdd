package log

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/onceward/onceward/broker/internal/disk"
)

var originFormat = disk.Format{Magic: "OWOR", Version: 1}

// origin says where a log begins, once records have been deleted. Without its file, that is at 0.
type origin struct {
	// Start is the first offset that clients may read.
	Start int64
	// Base is that of the first segment, and History is the log's up to there.
	Base    int64
	History json.RawMessage `json:",omitempty"`

	// Compaction may drop the tombstones and markers below Ripe. Those below
	// Ripening have been compacted since RipeningSince, in Unix milliseconds.
	Ripe, Ripening, RipeningSince int64
	// Merged means that compaction may have joined segments.
	Merged bool `json:",omitempty"`
}

func decodeOrigin(body []byte) (o origin, err error) {
	if err = json.Unmarshal(body, &o); err == nil && (o.Base < 0 || o.Start < o.Base) {
		err = fmt.Errorf("a log cannot start at %d and have its first batch at %d: %w", o.Start, o.Base, disk.ErrDamaged)
	}
	return o, err
}

func (l *Log) originFile() string { return path.Join(l.dir, "origin") }

// readOrigin takes a damaged file for none. If segments were deleted, the log then lacks its first.
func (l *Log) readOrigin() (o origin, err error) {
	body, err := originFormat.Read(l.fs, l.originFile())
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, disk.ErrDamaged) {
		return o, nil
	} else if err != nil {
		return o, err
	}
	return decodeOrigin(body)
}

func (l *Log) writeOrigin(o origin) error {
	body, err := json.Marshal(o)
	if err == nil {
		err = errors.Join(l.fs.Mkdir(l.dir), l.fs.SyncDir(path.Dir(l.dir)))
	}
	if err == nil {
		err = originFormat.Write(l.fs, l.originFile(), body)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", l.originFile(), err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.origin = o
	return nil
}

// Start is the first offset that has not been deleted.
func (l *Log) Start() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return min(l.origin.Start, l.end)
}

// Base is the first offset that is still on disk, from which a follower can copy.
func (l *Log) Base() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.origin.Base
}

// Purge says where a log may have lost tombstones and markers to compaction. A
// copy of the part below Ripe is sound only if all was read under one Version:
// otherwise it may have a record and lack what cancels it.
type Purge struct{ Ripe, Version int64 }

// Purge holds for what was read before the call.
func (l *Log) Purge() Purge {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Purge{l.origin.Ripe, l.purges}
}

// Origin returns what a follower needs for StartOver.
func (l *Log) Origin() ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return json.Marshal(origin{Start: l.origin.Base, Base: l.origin.Base, History: l.origin.History, Ripe: l.origin.Ripe, Ripening: l.origin.Ripe})
}

// StartOver makes the log an empty one that begins where another does, with its
// epochs and producers.
func (l *Log) StartOver(leaderOrigin []byte) error {
	o, err := decodeOrigin(leaderOrigin)
	if err == nil {
		_, err = decodeHistory(o.History)
	}
	if err != nil {
		return err
	}
	return l.restartAt(o, l.Flaw() > Torn)
}

// restartAt drops every segment, or with keep sets it aside, and begins anew at o.
func (l *Log) restartAt(o origin, keep bool) error {
	err := l.load(l.Base(), quick)
	if err == nil && len(l.segments) > 0 {
		l.surplus = append([]int64{l.segments[0].Base}, l.surplus...)
		err = l.forgetSegments()
	}
	if err == nil {
		err = l.cut(keep)
	}
	if err == nil {
		err = l.writeOrigin(o)
	}
	return errors.Join(err, l.load(o.Base, quick))
}

func (l *Log) forgetSegments() error {
	l.layout.Lock()
	defer l.layout.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = nil
	return l.closeActive()
}
