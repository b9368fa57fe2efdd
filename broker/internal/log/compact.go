package log

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/internal/record"
)

// maxKeys bounds the memory of one compaction, which stops at the next segment's end.
const maxKeys = 1 << 19

// errOvertaken ends a compaction of segments that have been cut or deleted since.
var errOvertaken = errors.New("the log has changed")

// Policy says when a log is compacted.
type Policy struct {
	// Grace is how long tombstones and markers stay after they were first compacted.
	Grace time.Duration
	// DirtyRatio is how much of the full segments must be new.
	DirtyRatio float64
	// Records are left alone for MinLag. After MaxLag, unless that is 0, DirtyRatio no longer holds them back.
	MinLag, MaxLag time.Duration
}

// Compaction says how to compact a log.
type Compaction struct {
	Policy
	// UpTo is an offset below which all is stable and replicated.
	UpTo int64
	Now  time.Time
	// Writer is the lock that is held while the log is changed.
	Writer sync.Locker
}

// Compact drops from the full segments all records but the last of each key,
// and those of aborted transactions. It does nothing until the policy says so.
// Batches without records stand for the offsets that are gone, so the log has
// no gaps. It takes c.Writer itself, for moments. Only one may run at a time.
func (l *Log) Compact(ctx context.Context, c Compaction) error {
	c.Writer.Lock()
	pass, err := l.planCompaction(c)
	c.Writer.Unlock()
	if pass == nil {
		return err
	}
	if err = pass.findLatest(ctx); err == nil {
		err = pass.rewrite(ctx)
	}
	c.Writer.Lock()
	defer c.Writer.Unlock()
	if l.version != pass.version {
		return nil // and what failed, failed for that
	}
	if err != nil {
		return err
	}
	l.compacted = pass.sources[len(pass.sources)-1].end
	o := l.origin
	if o.Ripening == o.Ripe && o.Ripe < l.compacted {
		o.Ripening, o.RipeningSince = l.compacted, c.Now.UnixMilli()
		return l.writeOrigin(o)
	}
	return nil
}

type source struct {
	*segment
	end int64
}

type compaction struct {
	Compaction
	log     *Log
	version int64
	sources []source
	sieve   *sieve
	// dirty is where the records begin that no compaction has seen.
	dirty int64
}

func (l *Log) planCompaction(c Compaction) (*compaction, error) {
	if l.Flaw() != None || l.closed() {
		return nil, nil
	}
	o := l.origin
	ripened := o.Ripening > o.Ripe && c.Now.Sub(time.UnixMilli(o.RipeningSince)) >= c.Grace
	pass := &compaction{Compaction: c, log: l, version: l.version, dirty: l.compacted}
	age := func(millis int64) time.Duration { return c.Now.Sub(time.UnixMilli(millis)) }
	var total, dirty int64
	overdue := false
	for i, s := range l.segments[:max(len(l.segments)-1, 0)] {
		end := l.endOf(i)
		if end > c.UpTo || c.MinLag > 0 && s.MaxTime >= 0 && age(s.MaxTime) < c.MinLag {
			break
		}
		pass.sources = append(pass.sources, source{s, end})
		if total += s.Size; end > l.compacted {
			dirty += s.Size
			overdue = overdue || c.MaxLag > 0 && age(s.FirstTime) > c.MaxLag
		}
	}
	if due := ripened || overdue || dirty > 0 && float64(dirty) >= c.DirtyRatio*float64(total); !due || len(pass.sources) == 0 {
		return nil, nil
	}
	if ripened {
		o.Ripe = o.Ripening
		if err := l.writeOrigin(o); err != nil {
			return nil, err
		}
	}
	pass.sieve = newSieve(l, o.Ripe, c.UpTo)
	return pass, nil
}

func (c *compaction) each(ctx context.Context, s source, visit func(record.Batch) error) error {
	next := s.Base
	err := c.log.eachBatch(s.Base, s.end, func(b record.Batch) error {
		next = b.EndOffset()
		return errors.Join(ctx.Err(), visit(b))
	})
	if err == nil && next != s.end {
		return errOvertaken
	}
	return err
}

func (c *compaction) findLatest(ctx context.Context) error {
	for i, s := range c.sources {
		if s.end <= c.dirty {
			continue
		}
		if err := c.each(ctx, s, c.sieve.note); err != nil {
			return err
		}
		if len(c.sieve.latest) >= maxKeys {
			c.sources = c.sources[:i+1]
			break
		}
	}
	return nil
}

// rewrite merges segments until they are half full again.
func (c *compaction) rewrite(ctx context.Context) error {
	for rest := c.sources; len(rest) > 0; {
		d, err := newDraft(c.log, rest[0].Base)
		if err != nil {
			return err
		}
		n := 0
		for ; err == nil && n < len(rest) && d.segment.Size < c.log.segmentBytes.Load()/2; n++ {
			err = c.each(ctx, rest[n], func(b record.Batch) error {
				kept, aborts, err := c.sieve.sift(b)
				if err != nil {
					return &DamageError{c.log.dir, b.BaseOffset(), err}
				}
				return d.add(b, kept, aborts)
			})
		}
		if err = errors.Join(err, d.finish()); err == nil {
			err = c.swap(d, rest[:n])
		}
		if err != nil {
			return errors.Join(err, disk.IgnoreMissing(c.log.fs.Remove(d.name)))
		}
		rest = rest[n:]
	}
	return nil
}

// swap gives the draft the name of the first segment that it replaces. After a
// crash the others lie within it, and are known for leftovers by that.
func (c *compaction) swap(d *draft, old []source) error {
	l := c.log
	c.Writer.Lock()
	defer c.Writer.Unlock()
	l.layout.Lock()
	defer l.layout.Unlock()
	if l.version != c.version || l.closed() {
		return errOvertaken
	}
	last := old[len(old)-1]
	history, err := l.historyAfter(last.segment, last.end)
	if err == nil { // in case the segment stays, without its summary
		old[0].history, err = l.historyAfter(old[0].segment, old[0].end)
	}
	if err == nil {
		err = errors.Join(l.removeSummary(d.segment.Base), l.fs.SyncDir(l.dir))
	}
	if err == nil {
		err = l.fs.Rename(d.name, l.name(d.segment.Base, segmentSuffix))
	}
	if err != nil {
		return err
	}
	i := slices.Index(l.segments, old[0].segment)
	d.segment.history = history
	l.replace(i, i+len(old), d.segment)
	c.version = l.version
	if err := l.saveSummary(d.segment, last.end, history); err != nil {
		return err
	}
	d.segment.history = nil
	return l.sweep()
}
