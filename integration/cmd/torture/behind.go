package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/producer"
)

const (
	backlogKeys = 1000
	// behindCeilingKiB is what the consumer's defaults allow a partition: the window
	// and three fetches.
	behindCeilingKiB = partitions * (16 + 3) << 10
)

// runBehind fills a topic, and has a consumer work through it in the run's duration.
func runBehind(ctx context.Context, r *rig) error {
	client := spec{Role: straggler, Rate: float64(r.backlog) / r.duration.Seconds(), Gauge: r.gaugeInterval()}
	if err := r.assemble(ctx, spec{Gauge: client.Gauge}, []spec{client}, backlogTopic); err != nil {
		return err
	}
	if err := r.fill(ctx); err != nil {
		return err
	}
	ends, err := r.ends(ctx, backlogTopic)
	if err != nil {
		return err
	}
	for _, node := range r.brokers() {
		node.takeSamples()
	}
	p, began := r.clients()[0], time.Now()
	if err := p.start(); err != nil {
		return err
	}
	for done := int64(0); done < int64(r.backlog); done = p.work.Load() {
		if err := r.awaitWork(ctx, p, done); err != nil {
			return err
		}
	}
	err = errors.Join(r.judge(r.processes, behindCeilingKiB), r.awaitGroup(ctx, straggler, ends))
	r.counts = append(r.counts, fmt.Sprintf("handled in key order: %d of %d messages, in %v", p.work.Load(), r.backlog, time.Since(began).Round(time.Second)))
	if err != nil {
		return err
	}
	return errors.Join(terminate(p), context.Cause(ctx))
}

// fill numbers the messages. The keys take turns.
func (r *rig) fill(ctx context.Context) error {
	p, err := producer.New(producer.Config{Brokers: r.addrs})
	if err != nil {
		return err
	}
	for i := 0; i < r.backlog && err == nil; i++ {
		msg := kafka.Message{Topic: backlogTopic, Key: []byte(strconv.Itoa(i % backlogKeys)), Value: binary.BigEndian.AppendUint64(nil, uint64(i))}
		err = p.SendAsync(ctx, producer.WithID(msg, strconv.Itoa(i)), nil)
	}
	return errors.Join(err, p.Flush(ctx), p.Close())
}

// straggle handles the backlog at its rate, with the consumer's defaults. It gives
// up unless each key's messages come once and in order.
func (w *worker) straggle(ctx context.Context) error {
	c, err := consumer.New(consumer.Config{Brokers: w.Brokers, Dialer: w.dialer(), GroupID: string(w.Role), Topics: w.Role.topics()})
	if err != nil {
		return err
	}
	defer finish(c)
	var handled atomic.Int64
	var turns [backlogKeys]atomic.Uint64
	began := sync.OnceValue(time.Now)
	return c.Run(ctx, consumer.HandlerFunc(func(_ context.Context, m *consumer.Message) error {
		number := binary.BigEndian.Uint64(m.Value)
		key := number % backlogKeys
		if due := key + (turns[key].Add(1)-1)*backlogKeys; number != due {
			return consumer.Permanent(fmt.Errorf("message %d came when %d was due", number, due))
		}
		planned := time.Duration(float64(handled.Add(1)) / w.Rate * float64(time.Second))
		if ahead := planned - time.Since(began()); ahead > 20*time.Millisecond {
			time.Sleep(ahead)
		}
		w.done.Add(1)
		return nil
	}))
}
