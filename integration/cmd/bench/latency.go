package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
)

func sendLatency(ctx context.Context, r *rig) (contest, error) {
	c, err := r.startOurs(ctx, false)
	ours := func(ctx context.Context, r run) ([]float64, error) {
		return c.withTopic(ctx, func(t topic) ([]float64, error) {
			p, err := openProducer(ctx, t.addrs, t.name)
			if err != nil {
				return nil, err
			}
			figures, err := timeSends(ctx, t, r, func(key, value []byte) error {
				return p.Send(ctx, kafka.Message{Topic: t.name, Key: key, Value: value})
			})
			return figures, errors.Join(err, p.Close())
		})
	}
	peer := func(tuning writerTuning) trial {
		return func(ctx context.Context, r run) ([]float64, error) {
			return c.withTopic(ctx, func(t topic) ([]float64, error) {
				w, err := openWriter(ctx, t.addrs, t.name, tuning)
				if err != nil {
					return nil, err
				}
				defer w.client.Close()
				return timeSends(ctx, t, r, func(key, value []byte) error {
					return w.client.ProduceSync(ctx, &kgo.Record{Key: key, Value: value}).FirstErr()
				})
			})
		}
	}
	return contest{
		work: "one 256-byte record at a time, acks=all, to brokers with NoSync, so that the disk hides neither client",
		size: r.sized(5000),
		ours: ours,
		peer: search(writerTuning{Linger: 0, Buffered: usualWriter.Buffered}, peer),
	}, err
}

// timeSends returns the median and the 99th percentile of send, in microseconds.
func timeSends(ctx context.Context, t topic, r run, send func(key, value []byte) error) ([]float64, error) {
	key, value := blankRecord()
	took := make([]float64, r.size)
	err := profiled(r.profile, func() error {
		for n := range took {
			stamp(key, value, n)
			began := time.Now()
			if err := send(key, value); err != nil {
				return err
			}
			took[n] = float64(time.Since(began)) / float64(time.Microsecond)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(took)
	return []float64{percentile(took, 50), percentile(took, 99)}, t.checkRecords(ctx, r.size)
}
