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
	// Copied has how far each follower has come that is catching up. Tombstones and markers
	// stay while one of them would have to begin anew, which it might otherwise do for ever.
	Copied []int64
	Now    time.Time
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

type source struct{ base, end int64 }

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
	awaited := slices.ContainsFunc(c.Copied, func(end int64) bool { return end < o.Ripening })
	ripened := !awaited && o.Ripening > o.Ripe && c.Now.Sub(time.UnixMilli(o.RipeningSince)) >= c.Grace
	pass := &compaction{Compaction: c, log: l, version: l.version, dirty: l.compacted}
	due, err := pass.chooseSources()
	if err != nil || len(pass.sources) == 0 || !due && !ripened {
		return nil, err
	}
	if ripened || !o.Merged {
		if o.Merged = true; ripened {
			o.Ripe = o.Ripening
		}
		if err := l.writeOrigin(o); err != nil {
			return nil, err
		}
	}
	ripe := o.Ripe
	if awaited {
		ripe = 0
	}
	if pass.sieve, err = newSieve(l, ripe, c.UpTo); err != nil {
		return nil, err
	}
	return pass, nil
}

// chooseSources takes the segments that may be compacted, and reports whether it is time to.
func (c *compaction) chooseSources() (due bool, err error) {
	l := c.log
	defer l.inspect()()
	age := func(millis int64) time.Duration { return c.Now.Sub(time.UnixMilli(millis)) }
	var total, dirty int64
	for i := 0; i+1 < len(l.segments) && l.endOf(i) <= c.UpTo; i++ {
		s, err := l.outlineOf(i)
		if err != nil {
			return false, err
		}
		if c.MinLag > 0 && s.MaxTime >= 0 && age(s.MaxTime) < c.MinLag {
			break
		}
		c.sources = append(c.sources, source{l.segments[i].Base, l.endOf(i)})
		if total += s.Size; l.endOf(i) > c.dirty {
			dirty += s.Size
			due = due || c.MaxLag > 0 && age(s.FirstTime) > c.MaxLag
		}
	}
	return due || dirty > 0 && float64(dirty) >= c.DirtyRatio*float64(total), nil
}

func (c *compaction) each(ctx context.Context, s source, visit func(record.Batch) error) error {
	next := s.base
	err := c.log.eachBatch(s.base, s.end, func(b record.Batch) error {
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
		d, err := newDraft(c.log, rest[0].base)
		if err != nil {
			return err
		}
		n := 0
		for ; err == nil && n < len(rest) && (n == 0 || d.segment.Size < c.log.segmentBytes.Load()/2); n++ {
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
	i := l.segmentAt(old[0].base)
	sum, err := l.summaryOf(i + len(old) - 1)
	if err == nil {
		err = errors.Join(l.removeSummary(d.segment.Base), l.fs.SyncDir(l.dir))
	}
	if err == nil {
		err = l.fs.Rename(d.name, l.name(d.segment.Base, segmentSuffix))
	}
	if err != nil {
		return err
	}
	d.segment.thin(len(d.segment.Marks))
	d.segment.Stable = sum.Outline.Stable
	sum.Base, sum.Outline, sum.Index = d.segment.Base, d.segment.outline, *d.segment.index
	l.replace(i, i+len(old), &segment{Base: sum.Base, outline: sum.Outline})
	if c.version = l.version; c.sieve.ripe > 0 {
		l.mu.Lock()
		l.purges++
		l.mu.Unlock()
	}
	if err := l.saveSummary(sum); err != nil {
		return err
	}
	return l.sweep()
}
