// Package statelog lets a coordinator keep its state in a partition of an internal topic.
package statelog

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/internal/record"
)

const (
	// step is how much of the log is read at a time.
	step         = 4 << 20
	writeTimeout = 5 * time.Second
)

// Find returns this node's replica of the partition, or nil.
type Find func() *replica.Partition

// Term is one spell of leadership. Its errors are worded for a client that
// looks for a coordinator. Only Write and Current are safe for concurrent use.
type Term struct {
	partition *replica.Partition
	logger    *slog.Logger
	// start has the leader epoch, and the offset up to which the log must be read before serving.
	start replica.EpochEnd
	read  int64
	// unreadable is set at a record that makes no sense, since skipping it could lose state.
	unreadable bool
	// purge is what the log had lost to compaction when reading began, and overtaken is set
	// if it has since lost what may cancel a record that was read.
	purge     log.Purge
	overtaken atomic.Bool
}

// Begin fails unless the node leads the partition.
func Begin(find Find, logger *slog.Logger) (*Term, error) {
	if partition := find(); partition != nil {
		if start, err := partition.Leading(replica.AnyEpoch); err == nil {
			return &Term{partition: partition, logger: logger, start: start}, nil
		}
	}
	return nil, kafka.NotCoordinatorForGroup
}

// Epoch is the leader epoch.
func (t *Term) Epoch() int32 { return t.start.Epoch }

// Current reports whether the term still lasts.
func (t *Term) Current() bool {
	_, err := t.partition.Leading(t.start.Epoch)
	return err == nil && !t.overtaken.Load()
}

// Loaded reports whether all that the log held at Begin has committed and been read.
func (t *Term) Loaded() bool { return t.read >= t.start.End }

// HasRead reports whether a write of this term has been read back. That of nil has.
func (t *Term) HasRead(written *replica.Receipt) bool {
	return written == nil || written.Offset < t.read
}

// ReadOn shows apply the next committed records, markers too, and reports
// whether more are known of. A record's bytes last only for the call.
func (t *Term) ReadOn(apply func(record.Batch, *record.Record) error) (more bool, err error) {
	if t.unreadable {
		return false, kafka.GroupCoordinatorNotAvailable
	}
	got, err := t.partition.Read(replica.Fetch{LeaderEpoch: t.start.Epoch, Offset: t.read, LastEpoch: log.NoEpoch, MaxBytes: step}, nil)
	if err != nil {
		return false, kafka.NotCoordinatorForGroup
	}
	if t.read == 0 {
		t.purge = got.Purge
	} else if t.read < got.Purge.Ripe && got.Purge != t.purge {
		t.overtaken.Store(true)
		return false, kafka.GroupLoadInProgress
	}
	var reader record.Reader
	var r record.Record
	for rest := got.Batches; len(rest) > 0; {
		var b record.Batch
		b, rest, _ = record.Split(rest) // the log has checked
		for reader.Reset(b); err == nil && reader.Next(&r); {
			err = apply(b, &r)
		}
		if err := errors.Join(err, reader.Err()); err != nil {
			t.logger.Error("a coordinator cannot read its state", "offset", b.BaseOffset(), "error", err)
			t.unreadable = true
			return false, kafka.GroupCoordinatorNotAvailable
		}
		t.read = b.EndOffset()
	}
	return len(got.Batches) > 0 && t.read < got.HighWatermark, nil
}

// Writer is a producer in whose open transaction records are written.
type Writer struct {
	ProducerID int64
	Epoch      int16
	// Terms are those of replica.Partition.Standing, from before the partition was enrolled.
	Terms replica.Terms
}

// Write appends the records as one batch. as is nil outside a transaction.
func (t *Term) Write(as *Writer, records ...*record.Record) (*replica.Receipt, error) {
	var builder record.Builder
	for _, r := range records {
		if builder.SizeWith(r) > log.MaxBatch {
			return nil, kafka.InvalidCommitOffsetSize
		}
		builder.Add(r)
	}
	b, terms := builder.Finish(record.NoStamp()), replica.Terms{LeaderEpoch: t.start.Epoch, All: true}
	if as != nil {
		if as.Terms.LeaderEpoch != t.start.Epoch {
			return nil, kafka.NotCoordinatorForGroup
		}
		b.SealTransactional(record.Stamp{ProducerID: as.ProducerID, Epoch: as.Epoch, Sequence: -1})
		terms = as.Terms
	}
	receipt, err := t.partition.Append(b, terms)
	return receipt, forClient(err)
}

// Await returns nil once what Write returned is replicated. After an error, it may still come to be.
func Await(ctx context.Context, receipt *replica.Receipt) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return forClient(receipt.Wait(ctx))
}

func forClient(err error) error {
	switch {
	case err == nil, errors.Is(err, kafka.InvalidProducerEpoch):
		return err
	case errors.Is(err, kafka.NotEnoughReplicas), errors.Is(err, kafka.NotEnoughReplicasAfterAppend), errors.Is(err, kafka.RequestTimedOut):
		return kafka.GroupCoordinatorNotAvailable
	default:
		return kafka.NotCoordinatorForGroup
	}
}
