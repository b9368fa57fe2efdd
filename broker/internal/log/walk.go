package log

import (
	"errors"

	"github.com/onceward/onceward/internal/record"
)

// walkBytes is how much Walk reads at a time.
const walkBytes = 1 << 20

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
	return l.eachRecord(from, upTo, func(b record.Batch) bool { return !b.Control() }, visit)
}

func (l *Log) eachRecord(from, upTo int64, wanted func(record.Batch) bool, visit func(r *record.Record, epoch int32) bool) error {
	var reader record.Reader
	var rec record.Record
	enough := errors.New("enough")
	err := l.eachBatch(from, upTo, func(b record.Batch) error {
		if !wanted(b) {
			return nil
		}
		for reader.Reset(b); reader.Next(&rec); {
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
