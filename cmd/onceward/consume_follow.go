package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
)

// growthEvery is how often --follow asks whether the topic has grown or gone.
const growthEvery = time.Second

// follow prints what comes, in those partitions and, if it is to grow, in new ones. It outlasts any outage.
func (r *logReader) follow(ctx context.Context, starts map[int]int64, grow bool) error {
	var reading sync.WaitGroup
	defer reading.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	pieces := make(chan piece)
	read := func(partition int, offset int64) {
		stream := r.open(partition, offset)
		reading.Go(func() {
			for next := (piece{partition: partition}); next.err == nil; {
				next.Chunk, next.err = stream.Next(ctx)
				select {
				case pieces <- next:
				case <-ctx.Done():
					return
				}
			}
		})
	}
	for partition, offset := range starts {
		read(partition, offset)
	}
	reading.Go(func() {
		stop(r.watch(ctx, func(added int) {
			if grow {
				read(added, 0)
			}
		}))
	})
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case next := <-pieces:
			if ctx.Err() != nil {
				continue
			}
			if err := r.print(next, math.MaxInt64); err != nil {
				return err
			}
			if err := r.printer.out.Flush(); err != nil {
				return err
			}
		}
	}
}

// watch reports the partitions that are added, until the topic is gone or ctx ends.
func (r *logReader) watch(ctx context.Context, added func(partition int)) error {
	for known := len(r.topic.Partitions); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(growthEvery):
		}
		if r.cluster.Refresh(ctx, r.topic.Name) != nil {
			continue // the fetcher warns of an outage
		}
		now := r.cluster.Topic(r.topic.Name)
		if now == nil {
			continue
		}
		if errors.Is(now.Err, kafka.UnknownTopicOrPartition) || now.Err == nil && now.ID != r.topic.ID {
			return fmt.Errorf("topic %q was deleted", r.topic.Name)
		}
		for ; known < len(now.Partitions); known++ {
			added(known)
		}
	}
}
