package log

import (
	"cmp"
	"errors"
	"slices"
	"sort"

	"github.com/onceward/onceward/internal/record"
)

// Position is a record's place and time.
type Position struct {
	Offset    int64
	Epoch     int32
	Timestamp int64
}

// NoPosition is Kafka's answer when no record matches.
func NoPosition() Position { return Position{-1, NoEpoch, -1} }

// FirstAt finds the first record below upTo whose timestamp is at least the
// given one. As in Kafka, a marker counts as a record.
func (l *Log) FirstAt(timestamp, upTo int64) (Position, error) {
	return l.firstAt(timestamp, l.Start(), upTo)
}

func (l *Log) firstAt(timestamp, from, upTo int64) (Position, error) {
	found := NoPosition()
	for from < upTo && found.Offset < 0 {
		start, end, err := l.offsetsAt(timestamp, from, upTo)
		if err == nil {
			err = l.eachRecord(start, end, func(b record.Batch) bool { return b.MaxTimestamp() >= timestamp }, func(r *record.Record, epoch int32) bool {
				if r.Timestamp >= timestamp {
					found = Position{r.Offset, epoch, r.Timestamp}
				}
				return found.Offset < 0
			})
		}
		if err != nil {
			return NoPosition(), err
		}
		from = end
	}
	return found, nil
}

// offsetsAt returns the first offsets, within one segment, that may have a record as late as timestamp.
func (l *Log) offsetsAt(timestamp, from, upTo int64) (start, end int64, err error) {
	defer l.inspect()()
	for i := max(l.segmentAt(from), 0); i < len(l.segments) && l.segments[i].Base < upTo; i++ {
		o, err := l.outlineOf(i)
		if err != nil {
			return 0, 0, err
		}
		if o.MaxTime < timestamp || l.endOf(i) <= max(from, l.segments[i].Base) {
			continue
		}
		x, err := l.indexOf(i)
		if err != nil {
			return 0, 0, err
		}
		later := sort.Search(len(x.Marks), func(m int) bool { return x.Marks[m].TimeBefore >= timestamp })
		return max(from, x.Marks[max(later-1, 0)].Offset), min(l.endOf(i), upTo), nil
	}
	return upTo, upTo, nil
}

// period is offsets of one segment, of which none has a record later than maxTime.
type period struct{ from, upTo, maxTime int64 }

// Latest finds, of the records below upTo, the first that has the latest timestamp.
func (l *Log) Latest(upTo int64) (Position, error) {
	periods, err := l.periods(l.Start(), upTo)
	slices.SortStableFunc(periods, func(a, b period) int { return cmp.Compare(b.maxTime, a.maxTime) })
	best := NoPosition()
	beats := func(timestamp, offset int64) bool {
		return timestamp > best.Timestamp || timestamp == best.Timestamp && offset < best.Offset
	}
	for _, s := range periods {
		if err != nil || !beats(s.maxTime, s.from) {
			break
		}
		var at Position
		if at, err = l.firstAt(s.maxTime, s.from, s.upTo); err == nil && at.Offset >= 0 {
			best = at
			continue
		}
		// The segment's latest record is deleted, compacted away or not yet readable.
		err = errors.Join(err, l.eachRecord(s.from, s.upTo, func(b record.Batch) bool { return beats(b.MaxTimestamp(), b.BaseOffset()) }, func(r *record.Record, epoch int32) bool {
			if beats(r.Timestamp, r.Offset) {
				best = Position{r.Offset, epoch, r.Timestamp}
			}
			return true
		}))
	}
	return best, err
}

func (l *Log) periods(from, upTo int64) (all []period, err error) {
	defer l.inspect()()
	for i := max(l.segmentAt(from), 0); i < len(l.segments) && l.segments[i].Base < upTo; i++ {
		o, err := l.outlineOf(i)
		if err != nil {
			return nil, err
		}
		all = append(all, period{max(from, l.segments[i].Base), min(upTo, l.endOf(i)), o.MaxTime})
	}
	return all, nil
}
