package log

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"sort"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/internal/record"
)

// walkBytes is how much Walk reads at a time.
const walkBytes = 1 << 20

// DamageError means that the disk no longer holds the batch at Offset.
type DamageError struct {
	Dir    string
	Offset int64
	Cause  error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("log %s is damaged at offset %d: %v", e.Dir, e.Offset, e.Cause)
}

// Read returns whole, verified batches, from the one that holds offset from to
// the last that ends by upTo. It returns at most maxBytes, but always a first
// batch if there is one. Its error may be a *DamageError.
func (l *Log) Read(from, upTo int64, maxBytes int) ([]byte, error) {
	l.layout.RLock()
	defer l.layout.RUnlock()
	return l.read(from, upTo, maxBytes)
}

// ReadCommitted is Read, with the aborted transactions among the batches.
func (l *Log) ReadCommitted(from, upTo int64, maxBytes int) (batches []byte, aborted []Transaction, err error) {
	l.layout.RLock() // or a compaction could drop a transaction from the index in between
	defer l.layout.RUnlock()
	batches, err = l.read(from, upTo, maxBytes)
	end := from
	for rest := batches; len(rest) > 0; {
		var b record.Batch
		b, rest, _ = record.Split(rest) // read has checked
		end = b.EndOffset()
	}
	return batches, l.Aborted(from, end), err
}

func (l *Log) read(from, upTo int64, maxBytes int) ([]byte, error) {
	l.mu.Lock()
	if upTo = min(upTo, l.end); from < l.origin.Base || from >= upTo || l.active == nil {
		l.mu.Unlock()
		return nil, nil
	}
	i := l.segmentAt(from)
	base, sealed := l.segments[i].Base, i < len(l.segments)-1
	start, end := l.segments[i].span(from, upTo)
	epochs := l.history.Epochs
	l.mu.Unlock()

	file := l.active
	if sealed {
		var err error
		if file, err = l.fs.Open(l.name(base, segmentSuffix)); errors.Is(err, fs.ErrNotExist) {
			return nil, &DamageError{l.dir, base, err}
		} else if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
	}
	return l.readSpan(file, epochs, start, end, from, upTo, maxBytes)
}

func (l *Log) readSpan(file disk.File, epochs Epochs, at mark, end, from, upTo int64, maxBytes int) ([]byte, error) {
	want := max(maxBytes, record.HeaderSize)
	if at.Offset < from {
		want += MarkSpacing
	}
	for {
		buf := make([]byte, min(int64(want), end-at.Position))
		n, err := file.ReadAt(buf, at.Position)
		if errors.Is(err, io.EOF) {
			buf, end = buf[:n], at.Position+int64(n)
		} else if err != nil {
			return nil, &DamageError{l.dir, at.Offset, err}
		}
		taken := 0
		for {
			b, _, err := record.Split(buf[taken:])
			if err == nil && (b.BaseOffset() != at.Offset || b.LeaderEpoch() != epochs.At(at.Offset)) {
				err = fmt.Errorf("found offset %d of epoch %d", b.BaseOffset(), b.LeaderEpoch())
			}
			if err == nil {
				err = b.Verify()
			}
			if taken > 0 && (err != nil || taken+len(b) > maxBytes) || err == nil && b.EndOffset() > upTo {
				return buf[:taken], nil // any damage is for the next read to meet
			}
			if errors.Is(err, record.ErrShort) && at.Position+int64(len(buf)) < end {
				size, _ := record.Size(buf)
				want = max(size, maxBytes, record.HeaderSize)
				break
			}
			if err != nil {
				return nil, &DamageError{l.dir, at.Offset, err}
			}
			at.Offset, at.Position = b.EndOffset(), at.Position+int64(len(b))
			if at.Offset <= from {
				buf = buf[len(b):]
			} else {
				taken += len(b)
			}
		}
	}
}

func (l *Log) eachBatch(from, upTo int64, visit func(record.Batch) error) error {
	for {
		batches, err := l.Read(from, upTo, walkBytes)
		if len(batches) == 0 {
			return err
		}
		for len(batches) > 0 {
			var b record.Batch
			b, batches, _ = record.Split(batches) // Read has checked
			if err := visit(b); err != nil {
				return err
			}
			from = b.EndOffset()
		}
	}
}

// Walk shows visit the records from offset from up to upTo, with the leader
// epoch of each, until it returns false. It passes over markers.
func (l *Log) Walk(from, upTo int64, visit func(r *record.Record, epoch int32) bool) error {
	var reader record.Reader
	var rec record.Record
	enough := errors.New("enough")
	err := l.eachBatch(from, upTo, func(b record.Batch) error {
		for reader.Reset(b); !b.Control() && reader.Next(&rec); {
			if rec.Offset >= from && !visit(&rec, b.LeaderEpoch()) {
				return enough
			}
		}
		if err := reader.Err(); err != nil {
			return &DamageError{l.dir, b.BaseOffset(), err}
		}
		return nil
	})
	if errors.Is(err, enough) {
		return nil
	}
	return err
}

// Position is a record's place and time.
type Position struct {
	Offset    int64
	Epoch     int32
	Timestamp int64
}

// NoPosition is Kafka's answer when no record matches.
func NoPosition() Position { return Position{-1, NoEpoch, -1} }

// MaxTime is the latest timestamp in the log.
func (l *Log) MaxTime() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	latest := int64(math.MinInt64)
	for _, s := range l.segments {
		latest = max(latest, s.MaxTime)
	}
	return latest
}

// FirstAt finds the first record below upTo whose timestamp is at least the given one.
func (l *Log) FirstAt(timestamp, upTo int64) (Position, error) {
	from, start := upTo, l.Start()
	l.mu.Lock()
	for _, s := range l.segments {
		if s.MaxTime >= timestamp && len(s.Marks) > 0 {
			i := sort.Search(len(s.Marks), func(i int) bool { return s.Marks[i].TimeBefore >= timestamp })
			from = s.Marks[max(i-1, 0)].Offset
			break
		}
	}
	l.mu.Unlock()

	found := NoPosition()
	err := l.Walk(max(from, start), upTo, func(r *record.Record, epoch int32) bool {
		if r.Timestamp >= timestamp {
			found = Position{r.Offset, epoch, r.Timestamp}
		}
		return r.Timestamp < timestamp
	})
	return found, err
}
