package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// writerTuning has no number of requests in flight: with idempotence franz-go keeps five.
type writerTuning struct {
	Linger   time.Duration
	Buffered int
}

var usualWriter = writerTuning{Linger: 10 * time.Millisecond, Buffered: 50_000}

// franzWriter is idempotent and waits for all replicas. It reuses its records, as franz-go's own benchmark does.
type franzWriter struct {
	client *kgo.Client
	pool   sync.Pool
}

// openWriter returns a writer that has sent the primers.
func openWriter(ctx context.Context, addrs []string, topic string, t writerTuning) (*franzWriter, error) {
	client, err := franz(addrs, kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(t.Linger), kgo.MaxBufferedRecords(t.Buffered))
	if err != nil {
		return nil, err
	}
	var first []*kgo.Record
	for n := range primers {
		first = append(first, &kgo.Record{Key: primerKey(n)})
	}
	if err := client.ProduceSync(ctx, first...).FirstErr(); err != nil {
		client.Close()
		return nil, err
	}
	return &franzWriter{client: client}, nil
}

// write returns once the first n records are acknowledged.
func (w *franzWriter) write(ctx context.Context, n int) error {
	var failure error // Promises run one at a time, and before Flush returns.
	done := func(r *kgo.Record, err error) {
		if err != nil {
			failure = err
		}
		w.pool.Put(r)
	}
	_, filling := blankRecord()
	for i := range n {
		r, reused := w.pool.Get().(*kgo.Record)
		if !reused {
			room := append(make([]byte, keyBytes, keyBytes+recordBytes), filling...)
			r = &kgo.Record{Key: room[:keyBytes], Value: room[keyBytes:]}
		}
		r.Timestamp = time.Time{}
		stamp(r.Key, r.Value, i)
		w.client.Produce(ctx, r, done)
	}
	if err := w.client.Flush(ctx); err != nil {
		return err
	}
	return failure
}

// fill writes the primers and the first n records.
func (t topic) fill(ctx context.Context, n int) error {
	w, err := openWriter(ctx, t.addrs, t.name, usualWriter)
	if err != nil {
		return err
	}
	defer w.client.Close()
	return w.write(ctx, n)
}

type readerTuning struct {
	PartitionBytes int32
	// Pooled reuses the memory of records.
	Pooled bool
}

func (t readerTuning) options(topic string) []kgo.Opt {
	options := []kgo.Opt{kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxPartitionBytes(t.PartitionBytes)}
	if t.Pooled {
		options = append(options, kgo.WithPools(new(recordPool)))
	}
	return options
}

// recordPool is a kgo.PoolRecords.
type recordPool struct{ slices sync.Pool }

func (p *recordPool) GetRecords(n int) []kgo.Record {
	if s, ok := p.slices.Get().(*[]kgo.Record); ok && cap(*s) >= n {
		return (*s)[:n]
	}
	return make([]kgo.Record, n)
}

func (p *recordPool) PutRecords(s []kgo.Record) { p.slices.Put(&s) }

// readByFranz reads the primers and n records as a member of group, and commits after each poll.
func readByFranz(ctx context.Context, j job) error {
	client, err := franz(j.Brokers, append(j.Reader.options(j.Topic), kgo.ConsumerGroup(j.Group), kgo.DisableAutoCommit())...)
	if err != nil {
		return err
	}
	defer client.Close()
	var a audit
	for a.count+a.primers < j.Size+primers {
		if err := errors.Join(a.seeAll(client.PollFetches(ctx)), client.CommitUncommittedOffsets(ctx)); err != nil {
			return err
		}
	}
	return a.complete(j.Size)
}

func writeByFranz(ctx context.Context, j job) error {
	w, err := openWriter(ctx, j.Brokers, j.Topic, j.Writer)
	if err != nil {
		return err
	}
	defer w.client.Close()
	return w.write(ctx, j.Size)
}
