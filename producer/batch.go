package producer

import (
	"context"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/record"
)

const (
	// entryBytes is about what a message may cost in memory besides its encoding.
	entryBytes = 128
	// deltaSlack is the most that a record grows by not being first in its
	// batch: its time delta, offset delta and length all get longer.
	deltaSlack = 9 + 4 + 1
	noOffset   = -1
)

func cost(recordSize int) int64 { return int64(recordSize) + entryBytes }

// batch is a run of messages for one partition that share their fate.
type batch struct {
	partition *partition
	serial    uint64
	records   record.Chain
	entries   entries
	cost      int64
	async     int // messages from SendAsync
	waiters   int // and from Send
	callbacks int

	// shared is the last entry, if it can stand for more messages whose context has sharedEnd as its Done.
	shared    *entry
	sharedEnd <-chan struct{}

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

func (b *batch) add(ctx context.Context, rec *record.Measured, size int, msg *kafka.Message, w *waiter, done func(kafka.Message, error)) {
	b.records.Add(rec)
	b.cost += cost(size)
	if w == nil && done == nil {
		b.addUnheeded(ctx)
		return
	}
	e := b.entries.add()
	e.ctx, e.count, b.shared = ctx, 1, nil
	if w != nil {
		e.waiter, w.batch = w, b
		b.waiters++
		return
	}
	b.async++
	b.callbacks++
	e.done, e.timestamp = done, rec.Timestamp
	e.key, e.value, e.headers, e.writerData = msg.Key, msg.Value, msg.Headers, msg.WriterData
}

// addUnheeded notes a message whose result only Flush reports.
func (b *batch) addUnheeded(ctx context.Context) {
	if end := ctx.Done(); b.shared == nil || end != b.sharedEnd {
		b.shared, b.sharedEnd = b.entries.add(), end
		b.shared.ctx = ctx
	}
	b.shared.count++
	b.async++
}

// callBack runs the callbacks of a batch that has its result.
func (b *batch) callBack() {
	msg := kafka.Message{Topic: b.partition.topic.name, Partition: int(b.partition.index), Offset: noOffset}
	next := b.offset
	for e := range b.entries.all {
		if b.stored && b.offset != noOffset {
			msg.Offset = next
		}
		if next += int64(e.count); e.done == nil {
			continue
		}
		msg.Key, msg.Value, msg.Headers, msg.WriterData = e.key, e.value, e.headers, e.writerData
		msg.Time = time.UnixMilli(e.timestamp)
		e.done(msg, b.failure)
	}
}

// recycle hands b's memory to later batches.
func (p *Producer) recycle(b *batch) {
	b.entries.clear()
	b.records.Clear()
	*b = batch{records: b.records, entries: b.entries}
	p.spare.Put(b)
}
