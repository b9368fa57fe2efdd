package producer

import (
	"context"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/record"
)

const (
	// entryBytes is what a message costs in memory besides its encoding.
	entryBytes = 128
	// deltaSlack is the most that a record grows by not being first in its
	// batch: its time delta, offset delta and length all get longer.
	deltaSlack = 9 + 4 + 1
	noOffset   = -1
)

func cost(recordSize int) int64 { return int64(recordSize) + entryBytes }

// entry is what is kept of a message in order to report on it.
type entry struct {
	ctx    context.Context
	waiter *waiter // nil for SendAsync, which uses the fields below cost
	cost   int64

	done       func(kafka.Message, error)
	key, value []byte
	headers    []kafka.Header
	writerData any
	timestamp  int64
}

// batch is a run of messages for one partition that share their fate.
type batch struct {
	partition *partition
	serial    uint64
	records   record.Builder
	packed    record.Batch // records, compressed at the first attempt
	entries   []entry
	cost      int64
	async     int // entries from SendAsync

	// The lane writes these.
	stamp   record.Stamp
	left    bool  // it has had a stamp, so its contents are final
	doubt   bool  // an attempt may have stored it
	stored  bool  // a broker has acknowledged it
	offset  int64 // of the first record, once stored
	failure error // of the last attempt, and in the end of the batch
}

func (b *batch) fits(recordSize, limit int) bool {
	return b.records.Size()+recordSize+deltaSlack <= limit
}

func (b *batch) add(ctx context.Context, rec *record.Record, size int, msg *kafka.Message, w *waiter, done func(kafka.Message, error)) {
	b.records.Add(rec)
	if n := len(b.entries); n == cap(b.entries) {
		b.entries = append(make([]entry, 0, 2*n+1), b.entries...) // fewer copies than append would make
	}
	b.entries = append(b.entries, entry{})
	e := &b.entries[len(b.entries)-1]
	e.ctx, e.cost = ctx, cost(size)
	b.cost += e.cost
	if w != nil {
		e.waiter, w.batch = w, b
		return
	}
	b.async++
	if done != nil {
		e.done, e.timestamp = done, rec.Timestamp
		e.key, e.value, e.headers, e.writerData = msg.Key, msg.Value, msg.Headers, msg.WriterData
	}
}

// encoded returns the sealed batch, compressed if that makes it smaller.
func (b *batch) encoded(codec kafka.Compression) record.Batch {
	out := b.records.Unsealed()
	if codec != 0 && len(b.packed) == 0 {
		b.packed, _ = out.Pack(codec, b.packed) // the plain batch serves if this fails
	}
	if len(b.packed) > 0 && len(b.packed) < len(out) {
		out = b.packed
	}
	if b.partition.transactional {
		out.SealTransactional(b.stamp)
	} else {
		out.Seal(b.stamp)
	}
	return out
}

// callBack runs the callbacks of a batch that has its result.
func (b *batch) callBack() {
	msg := kafka.Message{Topic: b.partition.topic.name, Partition: int(b.partition.index), Offset: noOffset}
	for i := range b.entries {
		e := &b.entries[i]
		if e.done == nil {
			continue
		}
		if b.stored && b.offset != noOffset {
			msg.Offset = b.offset + int64(i)
		}
		msg.Key, msg.Value, msg.Headers, msg.WriterData = e.key, e.value, e.headers, e.writerData
		msg.Time = time.UnixMilli(e.timestamp)
		e.done(msg, b.failure)
	}
}

// recycle hands b's memory to a later batch of its partition. Pools are per
// partition so that the large buffers of a busy one do not spread to the rest.
func (b *batch) recycle() {
	clear(b.entries)
	b.records.Clear()
	*b = batch{partition: b.partition, records: b.records, packed: b.packed[:0], entries: b.entries[:0]}
	b.partition.spare.Put(b)
}
