package main

import (
	"context"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/producer"
)

func produce(ctx context.Context, r *rig) (contest, error) {
	c, err := r.startOurs(ctx, false)
	side := func(j job) trial {
		return func(ctx context.Context, r run) ([]float64, error) {
			return c.withTopic(ctx, func(t topic) ([]float64, error) {
				figures, err := j.perCPUSecond(ctx, t, r)
				if err != nil {
					return nil, err
				}
				return figures, t.checkRecords(ctx, r.size)
			})
		}
	}
	return contest{
		work: "keyed 256-byte records to 6 partitions, acks=all, no compression",
		size: r.sized(600_000),
		ours: side(job{Task: ourWrite}),
		peer: search(usualWriter, func(t writerTuning) trial { return side(job{Task: franzWrite, Writer: t}) },
			vary(func(t *writerTuning) *time.Duration { return &t.Linger }, 0, 50*time.Millisecond),
			vary(func(t *writerTuning) *int { return &t.Buffered }, 4000, 15_000, 150_000)),
	}, err
}

// openProducer returns a producer that has sent the primers.
func openProducer(ctx context.Context, addrs []string, topic string) (*producer.Producer, error) {
	p, err := producer.New(producer.Config{Brokers: addrs})
	if err != nil {
		return nil, err
	}
	for n := range primers {
		err = errors.Join(err, p.SendAsync(ctx, kafka.Message{Topic: topic, Key: primerKey(n)}, nil))
	}
	if err = errors.Join(err, p.Flush(ctx)); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func writeByProducer(ctx context.Context, j job) (err error) {
	p, err := openProducer(ctx, j.Brokers, j.Topic)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	key, value := blankRecord()
	for n := range j.Size {
		stamp(key, value, n)
		// Flush reports any failure, so no callback is needed.
		if err := p.SendAsync(ctx, kafka.Message{Topic: j.Topic, Key: key, Value: value}, nil); err != nil {
			return err
		}
	}
	return p.Flush(ctx)
}
