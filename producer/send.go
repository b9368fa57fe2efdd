package producer

import (
	"context"
	"fmt"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/record"
)

// Send returns nil once every in-sync replica has msg. Concurrent calls share
// batches. The partition follows from the key; msg.Partition is ignored.
//
// If ctx ends before the message has left, it is withdrawn and never stored.
// If it ends later, the error wraps ErrOutcomeUnknown, and the Producer goes on
// trying, so that later messages do not overtake this one.
func (p *Producer) Send(ctx context.Context, msg kafka.Message) error {
	w, ok := p.waiters.Get().(*waiter)
	if !ok {
		w = &waiter{result: make(chan error, 1)}
	}
	if err := p.enqueue(ctx, &msg, w, nil); err != nil {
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
	return p.enqueue(ctx, &msg, nil, done)
}

func (p *Producer) enqueue(ctx context.Context, msg *kafka.Message, w *waiter, done func(kafka.Message, error)) error {
	var rec record.Record
	size, err := toRecord(msg, &rec, p.config.MaxBatchBytes)
	if err != nil {
		return notQueued(msg.Topic, err)
	}
	t, err := p.admit(ctx, msg.Topic, cost(size))
	if err != nil {
		return notQueued(msg.Topic, err)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		p.room.Release(cost(size))
		return notQueued(msg.Topic, ErrClosed)
	}
	part := t.place(msg.Key)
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

func notQueued(topic string, cause error) error {
	return fmt.Errorf("message for topic %.300q was not sent: %w", topic, cause)
}

// admit finds the topic and takes room in the buffer.
func (p *Producer) admit(ctx context.Context, name string, room int64) (*topic, error) {
	if ctx.Err() != nil {
		return nil, whyEnded(ctx)
	}
	t := (*p.topics.Load())[name]
	if t == nil {
		var err error
		if t, err = p.lookUp(ctx, name); err != nil {
			return nil, err
		}
	}
	if p.room.TryAcquire(room) {
		return t, nil
	}
	return t, p.awaitRoom(ctx, room)
}

func (p *Producer) awaitRoom(ctx context.Context, room int64) error {
	either, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.accepting, cancel)()
	switch {
	case p.room.Acquire(either, room) == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("all %d bytes of Config.BufferBytes are in use: %w", p.config.BufferBytes, whyEnded(ctx))
	default:
		return ErrClosed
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
	p.announce()
	cause := b.partition.explain(whyEnded(ctx))
	if b.left {
		cause = outcomeUnknown(cause)
	}
	// Otherwise the message stays put for now: no batch leaves before it is
	// cleared of those whose context has ended.
	return b.partition.failure(cause)
}
