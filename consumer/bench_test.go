package consumer_test

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/consumer"
)

// benchmark times consume, each time in a new group, from joining to the last
// commit of a backlog. The broker's work is in the figure, as it shares the process.
func benchmark(b *testing.B, backlog, distinctKeys int, consume func(*rig, *consumer.Consumer)) {
	r := newRig(b, 8)
	r.send(keys(backlog, distinctKeys)...)
	b.ReportAllocs()
	rounds := 0
	for b.Loop() {
		rounds++
		c := r.consumer(consumer.Config{GroupID: strconv.Itoa(rounds)})
		consume(r, c)
		r.must(c.Close())
	}
	b.ReportMetric(float64(rounds*backlog)/b.Elapsed().Seconds(), "msgs/s")
}

func BenchmarkRun(b *testing.B) {
	for _, c := range []struct{ keys, run int }{{10_000, 1}, {1, 1}, {10_000, 256}, {1, 256}} {
		b.Run(fmt.Sprintf("keys=%d/run=%d", c.keys, c.run), func(b *testing.B) {
			benchmark(b, 500_000, c.keys, func(r *rig, member *consumer.Consumer) {
				ctx, cancel := context.WithCancel(r.ctx)
				defer cancel()
				var handled atomic.Int64
				r.must(member.Run(ctx, scripted{
					pace: consumer.Pace{Run: c.run},
					handle: func(_ context.Context, run []*consumer.Message) []error {
						if int(handled.Add(int64(len(run)))) == r.sent {
							cancel()
						}
						return nil
					},
				}))
				r.must(r.ctx.Err())
			})
		})
	}
}

func BenchmarkFetchCommit(b *testing.B) {
	for _, c := range []struct{ callers, batch, backlog int }{{1, 1, 2000}, {64, 1, 64_000}, {1, 1000, 500_000}} {
		b.Run(fmt.Sprintf("callers=%d/batch=%d", c.callers, c.batch), func(b *testing.B) {
			benchmark(b, c.backlog, 10_000, func(r *rig, member *consumer.Consumer) {
				var callers errgroup.Group
				for range c.callers {
					callers.Go(func() (err error) {
						batch := make([]*consumer.Message, c.batch)
						for n := 0; n < c.backlog/c.callers && err == nil; n++ {
							if batch[n%c.batch], err = member.Fetch(r.ctx); err == nil && (n+1)%c.batch == 0 {
								err = member.Commit(r.ctx, batch...)
							}
						}
						return err
					})
				}
				r.must(callers.Wait())
			})
		})
	}
}
