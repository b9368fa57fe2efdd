package repartition

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/header"
	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/producer"
)

const (
	// A transaction takes on no further piece after transactionTime, or once all that is known
	// of is read and none has come for lull.
	transactionTime = 250 * time.Millisecond
	lull            = 10 * time.Millisecond
	// drainTimeout is how long the transaction in progress may go on after the context's end.
	drainTimeout = 5 * time.Second
)

// transact copies first and the pieces that soon follow it, in one transaction.
func (c *copier) transact(ctx context.Context, first piece, pieces <-chan piece) error {
	work, cancel := draining(ctx)
	defer cancel()
	next := c.state.clone()
	var unread error
	err := c.producer.Transact(work, func(tx *producer.Tx) error {
		open, cancel := context.WithTimeout(ctx, transactionTime)
		defer cancel()
		for p, more := first, true; more; p, more = c.soon(open, pieces, next) {
			if p.err != nil { // what came before it may be the last copy of those messages
				unread = fmt.Errorf("source partition %d: %w", p.partition, p.err)
				break
			}
			if err := c.send(work, tx, p, next); err != nil {
				return fmt.Errorf("source partition %d: %w", p.partition, err)
			}
		}
		// The callbacks say where the copies stand, and have all run after this.
		// A failed message aborts the transaction by itself, with the first cause.
		if err := c.producer.Flush(work); err != nil && work.Err() != nil {
			return work.Err()
		}
		return next.commit(work, tx, c.config, c.state)
	})
	if err != nil {
		return withRemedy(err)
	}
	c.adopt(next)
	return unread
}

// withRemedy names the settings of the destination that err may be due to.
func withRemedy(err error) error {
	var setting string
	switch {
	case errors.Is(err, kafka.MessageSizeTooLarge), errors.Is(err, kafka.RecordListTooLarge):
		setting = "max.message.bytes (and segment.bytes, if that is less)"
	case errors.Is(err, kafka.InvalidTimestamp):
		setting = "message.timestamp.before.max.ms or message.timestamp.after.max.ms"
	default:
		return err
	}
	return fmt.Errorf("%w; raise the destination's %s, and start the copy again", err, setting)
}

// draining returns a context that ends drainTimeout after ctx.
func draining(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(drainTimeout, cancel) })
	return longer, func() { stop(); cancel() }
}

// soon waits for a further piece for the transaction that has read up to next. It
// gives up when open ends, or after a lull if the source is known to hold no more.
func (c *copier) soon(open context.Context, pieces <-chan piece, next *state) (p piece, more bool) {
	for open.Err() == nil {
		select {
		case p = <-pieces:
			return p, true
		case <-time.After(lull):
			if next.left(c.ends) == 0 {
				return piece{}, false
			}
		}
	}
	return piece{}, false
}

// send queues the copies of a piece, and moves next past it.
func (c *copier) send(ctx context.Context, tx *producer.Tx, p piece, next *state) error {
	at, now := &next.cursors[p.partition], time.Now().UnixMilli()
	stored := func(m kafka.Message, _ error) {
		if m.Offset >= 0 {
			next.written[m.Partition] = m.Offset + 1
		}
	}
	var reader record.Reader
	var rec record.Record
	for _, batch := range p.Batches {
		for reader.Reset(batch); reader.Next(&rec); {
			if rec.Offset < p.From {
				continue
			}
			if rec.Timestamp >= 0 && now-rec.Timestamp > c.retention {
				c.warnOfAge()
			}
			m := copyOf(&rec, c.config.Destination, header.Place{
				Topic: c.config.Source, TopicID: p.Next.TopicID, Partition: int32(p.partition), Epoch: batch.LeaderEpoch(), Offset: rec.Offset,
			})
			m.Partition = c.router.route(p.partition, m.Key, &at.Keyless)
			if err := tx.SendAsync(ctx, m, stored); err != nil {
				return fmt.Errorf("offset %d: %w", rec.Offset, err)
			}
			at.Messages++
		}
		if err := reader.Err(); err != nil {
			return fmt.Errorf("batch at offset %d: %w", batch.BaseOffset(), err)
		}
	}
	if c.config.Follow {
		c.ends[p.partition] = max(c.ends[p.partition], p.HighWatermark)
	}
	at.Offset, at.epoch = p.Next.Offset, p.Next.Epoch
	return nil
}

// warnOfAge does so once. Retention removes whole segments, and a copy shares
// its segment with other messages than its original does.
func (c *copier) warnOfAge() {
	c.config.Logger.Warn("some messages are older than the destination's retention.ms, so it may drop them sooner than the source does: raise it if they are yet to be read")
	c.retention = math.MaxInt64
}

// copyOf returns the record at place as it is to be sent. How consumers find ids
// is not known here, so it passes on what they need for that, and settles no id
// that an earlier copy has not.
func copyOf(rec *record.Record, to string, place header.Place) kafka.Message {
	m := kafka.Message{Topic: place.Topic, Key: rec.Key, Value: rec.Value, Headers: rec.Headers}
	if rec.Timestamp >= 0 {
		m.Time = time.UnixMilli(rec.Timestamp)
	}
	_, id, _ := header.First(&m)
	if first, moved := header.FirstPlaceOf(&m); moved {
		place = first
	}
	return header.Copy(&m, string(id), to, place.Header())
}
