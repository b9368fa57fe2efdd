package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/integration/redistest"
)

// A contender returns what handles some of the fresh messages whose ids next gives, or
// none once that gives "". If count is set, each also raises a counter, in one step with its marker.
type contender func(b *testing.B, client *redis.Client, count bool) (work func(next func() string) (more bool, err error))

func guarded(b *testing.B, client *redis.Client, count bool) func(func() string) (bool, error) {
	r := newRigOn(b, client, redisdedup.Config{Name: "bench"})
	handler := r.Handler(func(ctx context.Context, lease *redisdedup.Lease, _ *consumer.Message) error {
		if count {
			lease.Queue().Incr(ctx, "count")
		}
		return nil
	})
	return func(next func() string) (bool, error) {
		var run []*consumer.Message
		for range handler.Pace().MaxRun {
			if id := next(); id != "" {
				run = append(run, message(id))
			}
		}
		_, _, err := feed(r.ctx, handler, run)
		return len(run) > 0, err
	}
}

// plainRedsync is the usual recipe: lock, look for the marker, set it, unlock.
func plainRedsync(b *testing.B, client *redis.Client, count bool) func(func() string) (bool, error) {
	locks, ctx := redsync.New(goredis.NewPool(client)), b.Context()
	return func(next func() string) (bool, error) {
		id := next()
		if id == "" {
			return false, nil
		}
		mutex := locks.NewMutex("lock:" + id)
		if err := mutex.LockContext(ctx); err != nil {
			return false, err
		}
		done, err := client.Exists(ctx, "done:"+id).Result()
		if err == nil && done == 0 && count {
			_, err = client.TxPipelined(ctx, func(tx redis.Pipeliner) error {
				tx.Incr(ctx, "count")
				return tx.Set(ctx, "done:"+id, 1, 0).Err()
			})
		} else if err == nil && done == 0 {
			err = client.Set(ctx, "done:"+id, 1, 0).Err()
		}
		_, unlockErr := mutex.UnlockContext(ctx)
		return true, errors.Join(err, unlockErr)
	}
}

func BenchmarkFreshMessages(b *testing.B) {
	for _, fsync := range []string{"always", "everysec"} {
		for _, work := range []string{"marker", "counter"} {
			for _, workers := range []int{1, 16, 64, 256, 1024} {
				name := fmt.Sprintf("appendfsync=%s/%s/workers=%d/", fsync, work, workers)
				b.Run(name+"redsync", func(b *testing.B) { measure(b, plainRedsync, fsync, work == "counter", workers) })
				b.Run(name+"guard", func(b *testing.B) { measure(b, guarded, fsync, work == "counter", workers) })
			}
		}
	}
}

func measure(b *testing.B, c contender, fsync string, count bool, workers int) {
	options := redistest.Private(b, "--appendfsync", fsync).Options()
	options.PoolSize = workers + 1
	client := redistest.Open(b, options)
	process := c(b, client, count)
	var next atomic.Int64
	runUntil := func(last int64) {
		nextID := func() string {
			if n := next.Add(1); n <= last {
				return "order-" + strconv.FormatInt(n, 10)
			}
			return ""
		}
		var group errgroup.Group
		for range workers {
			group.Go(func() error {
				for {
					if more, err := process(nextID); !more || err != nil {
						return err
					}
				}
			})
		}
		if err := group.Wait(); err != nil {
			b.Fatal(err)
		}
		next.Store(last)
	}
	// Opening connections is no part of the measure.
	warmUp := int64(4 * workers)
	runUntil(warmUp)
	before := serverTime(b, client)
	b.ReportAllocs()
	b.ResetTimer()
	runUntil(warmUp + int64(b.N))
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
	b.ReportMetric((serverTime(b, client)-before)*1e6/float64(b.N), "redis-µs/op")
	if got, _ := client.Get(b.Context(), "count").Int64(); count && got != warmUp+int64(b.N) {
		b.Errorf("the counter is %d after %d messages", got, warmUp+int64(b.N))
	}
}

// serverTime returns the seconds of CPU that Redis has used.
func serverTime(b *testing.B, client *redis.Client) (total float64) {
	cpu := client.InfoMap(b.Context(), "cpu")
	for _, field := range []string{"used_cpu_sys", "used_cpu_user"} {
		seconds, err := strconv.ParseFloat(cpu.Item("CPU", field), 64)
		if err != nil {
			b.Fatal(errors.Join(cpu.Err(), err))
		}
		total += seconds
	}
	return total
}
