package quorum

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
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
	// end is the offset after the last change. It never falls, so that a log that ends before it is known to be short.
	end atomic.Int64
	// lost is set from when the log drops changes, which a bad disk can make it do, until restart succeeds.
	lost bool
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
	j.end.Store(j.log.End())
	return errors.Join(err, problem)
}

// add makes a change durable, as a whole or not at all. While lost is set, only restart may call it.
func (j *journal) add(change []byte) error {
	var batches []byte
	const epoch = 0 // which means nothing here
	end := j.log.End()
	for bits := byte(firstPiece); bits&lastPiece == 0; end++ {
		piece := change[:min(len(change), j.piece)]
		if change = change[len(piece):]; len(change) == 0 {
			bits |= lastPiece
		}
		var b record.Builder
		b.Add(&record.Record{Timestamp: time.Now().UnixMilli(), Key: []byte{journalVersion, bits}, Value: piece})
		batch := b.Finish(record.NoStamp())
		batch.Place(end, epoch)
		batches, bits = append(batches, batch...), bits&^firstPiece
	}
	if reached := j.end.Load(); end < reached {
		batches, end = append(batches, record.Filler(end, reached, epoch)...), reached
	}
	err := j.log.Append(batches)
	if err == nil {
		err = j.log.Sync()
	}
	if err == nil {
		j.end.Store(end)
	}
	return j.checked(err)
}

// restart is add for a change that makes all earlier ones needless. It begins a
// segment, so that trim can free all those before.
func (j *journal) restart(change []byte) (at int64, err error) {
	if j.lost {
		err = j.log.Condemn(j.log.End()) // which reads the log again, in case the last attempt failed
	}
	if err == nil {
		err = j.log.Roll()
	}
	if at, err = j.log.End(), j.checked(err); err == nil {
		err = j.add(change)
	}
	j.lost = j.lost && err != nil
	return at, err
}

// trim frees the changes before one that restart has added. Damage that it meets is in those, and so harms nothing.
func (j *journal) trim(before int64) error {
	if j.lost {
		return nil
	}
	return j.log.DeleteBefore(before)
}

// checked makes the log usable again after a failed sync.
func (j *journal) checked(err error) error {
	if damage, ok := errors.AsType[*log.DamageError](err); ok {
		failure := j.log.Condemn(damage.Offset)
		err, j.lost = errors.Join(err, failure), j.lost || failure != nil || j.log.End() != j.end.Load()
	}
	if err != nil {
		return fmt.Errorf("write the controller's log: %w", err)
	}
	return nil
}
