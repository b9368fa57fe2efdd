package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/cluster"
	"github.com/onceward/onceward/internal/fetch"
	"github.com/onceward/onceward/internal/record"
)

const (
	// partitionsAhead is how many partitions are fetched at once on the way to a topic's end.
	partitionsAhead = 32
	// partitionBytes is the most that is asked for of a partition at a time.
	partitionBytes = 1 << 20
	// leadersEvery is how often the fetcher checks the leaders with another node.
	leadersEvery = 5 * time.Second
)

// logReader prints partitions without a group, so it needs no coordinator and no right but to read the topic.
type logReader struct {
	cluster *cluster.Client
	fetcher *fetch.Fetcher // which the caller runs
	topic   admin.Topic
	printer *messagePrinter
}

func newLogReader(brokers *cluster.Client, logger *slog.Logger, topic admin.Topic, printer *messagePrinter) *logReader {
	fetcher := fetch.New(fetch.Config{Cluster: brokers, Logger: logger, RefreshEvery: leadersEvery, PartitionBytes: partitionBytes, Sated: func() bool { return false }})
	return &logReader{brokers, fetcher, topic, printer}
}

func (r *logReader) open(partition int, offset int64) *fetch.Stream {
	return r.fetcher.Open(r.topic.Name, int32(partition), fetch.Position{Offset: offset, Epoch: admin.Unknown, TopicID: r.topic.ID}, fetch.AtStart)
}

// toEnd prints the partitions in turn, each from its start up to its last stable offset.
func (r *logReader) toEnd(ctx context.Context, chosen []admin.Partition, starts map[int]int64, patience time.Duration) error {
	behind := slices.DeleteFunc(slices.Clone(chosen), func(p admin.Partition) bool { return starts[int(p.ID)] >= p.LastStable })
	for wave := range slices.Chunk(behind, partitionsAhead) {
		streams := make([]*fetch.Stream, len(wave))
		for i, p := range wave {
			streams[i] = r.open(int(p.ID), starts[int(p.ID)])
			streams[i].StopAt(p.LastStable)
		}
		for i, p := range wave {
			for reached := false; !reached; {
				waiting, cancel := context.WithTimeout(ctx, patience) // not for the printing: a slow reader is no outage
				chunk, err := streams[i].Next(waiting)
				cancel()
				if err = r.print(piece{chunk, int(p.ID), errors.Join(ctx.Err(), err)}, p.LastStable); err != nil {
					return err
				}
				reached = chunk.Next.Offset >= p.LastStable
			}
		}
		for _, stream := range streams {
			r.fetcher.Close(stream)
		}
	}
	return nil
}

// piece is the next part of a partition, or why there is none.
type piece struct {
	fetch.Chunk
	partition int
	err       error
}

// print leaves out what is at end or later.
func (r *logReader) print(p piece, end int64) error {
	if gap, ok := errors.AsType[*fetch.GapError](p.err); ok && gap.Loss == fetch.Recreated {
		return fmt.Errorf("topic %q was deleted", r.topic.Name)
	} else if ok {
		return fmt.Errorf("partition %d of topic %q has lost messages that were still to be printed: %w; choose where to go on with --from", p.partition, r.topic.Name, gap)
	} else if p.err != nil {
		return fmt.Errorf("read partition %d of topic %q: %w", p.partition, r.topic.Name, p.err)
	}
	var records record.Reader
	var rec record.Record
	for _, batch := range p.Batches {
		for records.Reset(batch); records.Next(&rec); {
			if rec.Offset < p.From || rec.Offset >= end {
				continue
			}
			m := kafka.Message{Topic: r.topic.Name, Partition: p.partition, Offset: rec.Offset, Key: rec.Key, Value: rec.Value, Headers: rec.Headers, Time: time.UnixMilli(rec.Timestamp)}
			if err := r.printer.print(m); err != nil {
				return err
			}
		}
		if err := records.Err(); err != nil {
			return fmt.Errorf("partition %d of topic %q: batch at offset %d: %w", p.partition, r.topic.Name, batch.BaseOffset(), err)
		}
	}
	return nil
}
