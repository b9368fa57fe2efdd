package quorum

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/internal/record"
)

const (
	journalVersion = 1
	// maxPiece keeps a batch small enough for the log to tell a torn one from damage.
	maxPiece = log.MaxBatch / 2

	firstPiece, lastPiece = 1, 2
)

// journal keeps changes of any size in a log. A change is one or more records,
// each a batch of its own, and counts only if its last is there. A record's key
// is a version byte, and a byte with the bits firstPiece and lastPiece.
type journal struct {
	log   *log.Log
	piece int // the most bytes of a change in one record
	end   int64
}

// replay shows visit each whole change, up to any damage.
func (j *journal) replay(visit func(change []byte) error) error {
	var change []byte
	var problem error
	err := j.log.Walk(j.log.Start(), math.MaxInt64, func(r *record.Record, _ int32) bool {
		switch {
		case len(r.Key) > 0 && r.Key[0] > journalVersion:
			problem = fmt.Errorf("record of version %d: %w", r.Key[0], disk.ErrNewer)
		case len(r.Key) != 2:
			problem = disk.ErrDamaged
		default:
			if r.Key[1]&firstPiece != 0 {
				change = nil
			}
			if change = append(change, r.Value...); r.Key[1]&lastPiece != 0 {
				problem = visit(change)
			}
		}
		return problem == nil
	})
	if damage, ok := errors.AsType[*log.DamageError](err); ok {
		err = j.log.Condemn(damage.Offset)
	}
	j.end = j.log.End()
	return errors.Join(err, problem)
}

// add makes a change durable, as a whole or not at all.
func (j *journal) add(change []byte) error {
	var batches []byte
	// The batches' epoch means nothing here. But no checksum covers it, and the log lets it only rise.
	end, epoch := j.end, max(0, j.log.EpochAt(j.end))
	for bits := byte(firstPiece); bits&lastPiece == 0; end++ {
		piece := change[:min(len(change), j.piece)]
		if change = change[len(piece):]; len(change) == 0 {
			bits |= lastPiece
		}
		var b record.Builder
		b.Add(&record.Record{Timestamp: time.Now().UnixMilli(), Key: []byte{journalVersion, bits}, Value: piece})
		batch := b.Finish(record.NoStamp())
		batch.Place(end, epoch) // which the log refuses if it has lost an earlier change
		batches, bits = append(batches, batch...), bits&^firstPiece
	}
	err := j.log.Append(batches)
	if err == nil {
		err = j.log.Sync()
	}
	if err == nil {
		j.end = end
	}
	return j.checked(err)
}

// restart is add for a change that makes all earlier ones needless. It begins a
// segment, so that trim can free all those before.
func (j *journal) restart(change []byte) (at int64, err error) {
	if at, err = j.end, j.checked(j.log.Roll()); err != nil {
		return 0, err
	}
	return at, j.add(change)
}

// trim frees the changes before one that restart has added.
func (j *journal) trim(before int64) error { return j.checked(j.log.DeleteBefore(before)) }

// checked makes the log usable again after a failed sync.
func (j *journal) checked(err error) error {
	if damage, ok := errors.AsType[*log.DamageError](err); ok {
		err = errors.Join(err, j.log.Condemn(damage.Offset))
	}
	if err != nil {
		return fmt.Errorf("write the controller's log: %w", err)
	}
	return nil
}
