package producer

import (
	"context"
	"errors"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/telemetry"
)

func (c Config) providers() telemetry.Providers {
	return telemetry.Providers{Tracer: c.TracerProvider, Meter: c.MeterProvider, Propagator: c.Propagator}
}

// sendObserved and sendAsyncObserved take a copy of the message, so that the
// caller's stays on the stack where there is no telemetry.
func (p *Producer) sendObserved(ctx context.Context, tx *Tx, msg kafka.Message) error {
	sending := p.beginSending(ctx, &msg)
	err := p.enqueueAndWait(ctx, tx, &msg)
	sending.End(p.result(msg.Topic, err))
	return err
}

func (p *Producer) sendAsyncObserved(ctx context.Context, tx *Tx, msg kafka.Message, done func(kafka.Message, error)) error {
	given := msg.Headers
	sending := p.beginSending(ctx, &msg)
	err := p.enqueue(ctx, tx, &msg, nil, func(stored kafka.Message, err error) {
		sending.Placed(stored.Partition, stored.Offset)
		sending.End(p.result(stored.Topic, err))
		if done != nil {
			stored.Headers = given
			done(stored, err)
		}
	})
	if err != nil {
		sending.End(p.result(msg.Topic, err))
	}
	return err
}

// beginSending gives msg its trace headers, unless they would have it refused.
func (p *Producer) beginSending(ctx context.Context, msg *kafka.Message) (sending telemetry.Sending) {
	given := msg.Headers
	sending, msg.Headers = p.telemetry.Begin(ctx, msg)
	if _, err := p.toRecord(msg, new(record.Measured)); err != nil {
		msg.Headers = given
	}
	return sending
}

func (p *Producer) result(topic string, err error) telemetry.Result {
	return telemetry.Result{Err: err, InDoubt: errors.Is(err, ErrOutcomeUnknown), TopicExists: p.existing(topic) != nil}
}

func (p *Producer) bufferedBytes() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return int64(p.config.BufferBytes) - p.room.free
}
