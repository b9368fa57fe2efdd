package main

import (
	"context"
	"errors"
	"hash/maphash"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// queueLength is so long that a busy key does not keep the other workers waiting.
const queueLength = 8192

// worker handles one message, once.
type worker func(ctx context.Context, id string, value []byte) error

// byWorkers reads with franz-go and deals the messages out by their keys. It does
// not stop between polls: a poll is marked for commit once it and all before it are done.
func byWorkers(workers []worker) consumption {
	type item struct {
		record *kgo.Record
		poll   *sync.WaitGroup
	}
	return func(running context.Context, s stream, watch *stopwatch) error {
		client, err := franz(s.addrs, kgo.ConsumerGroup(s.name), kgo.ConsumeTopics(s.name),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.AutoCommitMarks())
		if err != nil {
			return err
		}
		defer client.Close()
		group, ctx := errgroup.WithContext(running)
		queues := make([]chan item, len(workers))
		for i, work := range workers {
			queues[i] = make(chan item, queueLength)
			group.Go(func() (err error) {
				// The drivers are quicker with a context that cannot end.
				endless := context.WithoutCancel(ctx)
				for it := range queues[i] {
					if ctx.Err() == nil && err == nil {
						if err = work(endless, string(it.record.Headers[0].Value), it.record.Value); err != nil {
							watch.finish()
						} else {
							watch.handled(1)
						}
					}
					it.poll.Done()
				}
				return err
			})
		}
		seed, earlier := maphash.MakeSeed(), new(sync.WaitGroup)
		for ctx.Err() == nil && err == nil {
			fetches := client.PollFetches(ctx)
			if err = fetches.Err(); err != nil {
				break
			}
			watch.arrived()
			records, poll, before, marked := fetches.Records(), new(sync.WaitGroup), earlier, new(sync.WaitGroup)
			poll.Add(len(records))
			for _, record := range records {
				queues[maphash.Bytes(seed, record.Key)%uint64(len(queues))] <- item{record, poll}
			}
			marked.Go(func() {
				before.Wait()
				poll.Wait()
				client.MarkCommitRecords(records...)
			})
			earlier = marked
		}
		if ctx.Err() != nil {
			err = nil
		}
		for _, queue := range queues {
			close(queue)
		}
		earlier.Wait()
		if err = errors.Join(err, group.Wait()); err != nil {
			return err
		}
		return client.CommitMarkedOffsets(context.WithoutCancel(ctx))
	}
}
