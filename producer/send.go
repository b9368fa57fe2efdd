package producer

import (
	"context"
	"fmt"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/record"
)

// Send returns nil once every in-sync replica has msg. Concurrent calls share
// batches. Config.Balancer picks the partition, not msg.Partition.
//
// If ctx ends before the message has left, it is withdrawn and never stored.
// If it ends later, the error wraps ErrOutcomeUnknown, and the Producer goes on
// trying, so that later messages do not overtake this one.
func (p *Producer) Send(ctx context.Context, msg kafka.Message) error { return p.send(ctx, nil, &msg) }

func (p *Producer) send(ctx context.Context, tx *Tx, msg *kafka.Message) error {
	if p.telemetry != nil {
		return p.sendObserved(ctx, tx, *msg)
	}
	return p.enqueueAndWait(ctx, tx, msg)
}

func (p *Producer) enqueueAndWait(ctx context.Context, tx *Tx, msg *kafka.Message) error {
	w, ok := p.waiters.Get().(*waiter)
	if !ok {
		w = &waiter{result: make(chan error, 1)}
	}
	if err := p.enqueue(ctx, tx, msg, w, nil); err != nil {
		p.waiters.Put(w)
		return err
	}
	var err error
	select {
	case err = <-w.result:
	case <-ctx.Done():
		if err := p.abandon(ctx, w); err != nil {
			return err
		}
		err = <-w.result
	}
	p.waiters.Put(w)
	return err
}

// SendAsync queues msg behind those that were queued before, and blocks only
// while the buffer is full or the topic is being looked up. It copies the
// message's bytes, which the caller may then reuse.
//
// If it returns an error, nothing was queued and done is not called. Otherwise
// done, unless it is nil, is called once, with msg and its Partition, Time and
// Offset. The Offset is -1 after a failure, or if the broker no longer knew it.
//
// ctx covers the message until it leaves: if ctx ends first, the message is
// withdrawn, and those of its key that are queued behind it fail with
// ErrEarlierFailed. Use context.WithoutCancel for a message that is to outlive
// a request. Once the message has left, done waits for its real outcome.
//
// Callbacks run one at a time, those of a partition's stored messages in log
// order. They must not call Send, Flush or Close, nor wait for room in
// SendAsync. After a failure nothing more of that partition leaves until the
// callback has returned, so cancelling ctx there leaves no gap.
func (p *Producer) SendAsync(ctx context.Context, msg kafka.Message, done func(stored kafka.Message, err error)) error {
	return p.sendAsync(ctx, nil, &msg, done)
}

func (p *Producer) sendAsync(ctx context.Context, tx *Tx, msg *kafka.Message, done func(kafka.Message, error)) error {
	if p.telemetry != nil {
		return p.sendAsyncObserved(ctx, tx, *msg, done)
	}
	return p.enqueue(ctx, tx, msg, nil, done)
}

func (p *Producer) enqueue(ctx context.Context, tx *Tx, msg *kafka.Message, w *waiter, done func(kafka.Message, error)) error {
	var rec record.Measured
	size, err := p.toRecord(msg, &rec)
	if err != nil {
		return notQueued(msg.Topic, err)
	}
	t, err := p.admit(ctx, tx, msg.Topic)
	if err != nil {
		return notQueued(msg.Topic, err)
	}
	index, err := t.choose(p.config.Balancer, msg)
	if err != nil {
		return notQueued(msg.Topic, err)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	part, err := p.seat(ctx, tx, t, index, cost(size))
	if err != nil {
		return notQueued(msg.Topic, err)
	}
	b := part.open()
	fresh := b == nil || !b.fits(size, p.config.MaxBatchBytes)
	if fresh {
		b = p.openBatch(part)
	}
	b.add(ctx, &rec, size, msg, w, done)
	p.owed++
	if fresh {
		p.schedule(part)
	}
	return nil
}

// seat takes room for a message and returns its partition. It needs p.mu, and
// lets go of it while the buffer is full.
func (p *Producer) seat(ctx context.Context, tx *Tx, t *topic, index int, cost int64) (*partition, error) {
	if !p.room.take(cost) {
		if err := p.awaitRoom(ctx, cost); err != nil {
			return nil, err
		}
	}
	part, err := t.place(index, cost)
	if p.closed {
		err = ErrClosed
	} else if err == nil && tx != nil {
		err = tx.join(part)
	}
	if err != nil {
		p.room.release(cost)
	}
	return part, err
}

func notQueued(topic string, cause error) error {
	return fmt.Errorf("message for topic %.300q was not sent: %w", topic, cause)
}

// admit finds the topic, if a message may be sent at all.
func (p *Producer) admit(ctx context.Context, tx *Tx, name string) (*topic, error) {
	switch t := p.existing(name); {
	case ctx.Err() != nil:
		return nil, whyEnded(ctx)
	case tx == nil && p.session != nil:
		return nil, errOutsideOfTx
	case t != nil:
		return t, nil
	case tx != nil:
		return tx.lookUp(ctx, name)
	default:
		return p.lookUp(ctx, name)
	}
}

// whyEnded gives ctx's error with the text of its cause. The cause is not
// wrapped, as it may be another message's ErrOutcomeUnknown.
func whyEnded(ctx context.Context) error {
	err := ctx.Err()
	if cause := context.Cause(ctx); cause != nil && cause.Error() != err.Error() {
		return fmt.Errorf("%w (%s)", err, cause.Error())
	}
	return err
}

// waiter is a call of Send that waits for its result.
type waiter struct {
	result    chan error
	batch     *batch // nil once the result is in the channel
	abandoned bool
}

// abandon gives up on w, whose context has ended, and returns the error for its
// caller. It returns nil if the real result has come meanwhile.
func (p *Producer) abandon(ctx context.Context, w *waiter) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := w.batch
	if b == nil {
		return nil
	}
	w.abandoned = true
	p.owed--
	p.progress.Broadcast()
	cause := b.partition.explain(whyEnded(ctx))
	if p.tx != nil {
		p.tx.fail(b.partition.failure(cause))
	} else if b.left {
		cause = outcomeUnknown(cause)
	}
	// Otherwise the message stays put for now: no batch leaves before it is
	// cleared of those whose context has ended.
	return b.partition.failure(cause)
}
