package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/consumer"
)

const idHeader = "idempotency-key"

type message struct {
	id, key string
	value   []byte
}

// stream is one side's topic, and a group of the same name. Each run appends a backlog and drains it.
type stream struct{ topic }

// newStreams starts a cluster, with a stream for each side.
func (r *rig) newStreams(ctx context.Context) (ours, peer stream, err error) {
	c, err := r.startOurs(ctx, true)
	if err == nil {
		ours.topic, err = c.newTopic(ctx)
	}
	if err == nil {
		peer.topic, err = c.newTopic(ctx)
	}
	return ours, peer, err
}

// consumption handles messages until ctx ends, tells watch of them, and commits them before it returns.
type consumption func(ctx context.Context, s stream, watch *stopwatch) error

// drain times a backlog from when the first message reaches the program until the
// effect of the last is committed. So joining the group counts for neither side.
func (s stream) drain(ctx context.Context, messages []message, profile string, consume consumption) ([]float64, error) {
	records := make([]*kgo.Record, len(messages))
	for i, m := range messages {
		records[i] = &kgo.Record{Topic: s.name, Key: []byte(m.key), Value: m.value, Headers: []kgo.RecordHeader{{Key: idHeader, Value: []byte(m.id)}}}
	}
	if err := s.admin.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return nil, err
	}
	running, finish := context.WithCancel(ctx)
	defer finish()
	watch := &stopwatch{finish: finish}
	watch.left.Store(int64(len(messages)))
	err := profiled(profile, func() error { return consume(running, s, watch) })
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	return perSecond(len(messages), watch.took), s.checkCommitted(ctx, s.name)
}

type stopwatch struct {
	once   sync.Once
	began  time.Time
	left   atomic.Int64
	took   time.Duration
	finish func()
}

func (w *stopwatch) arrived() { w.once.Do(func() { w.began = time.Now() }) }

func (w *stopwatch) handled(n int) {
	if n > 0 && w.left.Add(-int64(n)) == 0 {
		w.took = time.Since(w.began)
		w.finish()
	}
}

// byConsumer runs h under our consumer, on its defaults.
func byConsumer(h consumer.Handler) consumption {
	return func(ctx context.Context, s stream, watch *stopwatch) error {
		c, err := consumer.New(consumer.Config{Brokers: s.addrs, GroupID: s.name, Topics: []string{s.name}})
		if err != nil {
			return err
		}
		return errors.Join(c.Run(ctx, watched{h, watch}), c.Close())
	}
}

type watched struct {
	consumer.Handler
	watch *stopwatch
}

func (w watched) Handle(ctx context.Context, run []*consumer.Message) []error {
	w.watch.arrived()
	results := w.Handler.Handle(ctx, run)
	done := len(run)
	for _, err := range results {
		if err != nil {
			done--
		}
	}
	w.watch.handled(done)
	return results
}
