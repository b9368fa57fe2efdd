package handlers_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/deduptest"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/examples/orders/sales"
	"github.com/onceward/onceward/integration/redistest"
)

// crashOnRedis gives each run a store and a list of its own.
func crashOnRedis(t *testing.T, program func(guard *redisdedup.Guard, client *redis.Client, list string) consumer.Handler) (deduptest.Report, error) {
	client, prefix, runs := redistest.Client(t), redistest.Name(t), 0
	return deduptest.Crash(t.Context(), orders(2), func(context.Context) (deduptest.Service, error) {
		runs++
		name := fmt.Sprint(prefix, "-", runs)
		return deduptest.Service{
			Start: func(ctx context.Context) (consumer.Handler, error) {
				guard, err := redisdedup.New(ctx, client, redisdedup.Config{Name: name, NoSync: true})
				if err != nil {
					return nil, err
				}
				return program(guard, client, name+":mail"), nil
			},
			State: func(ctx context.Context) ([]string, error) { return client.LRange(ctx, name+":mail", 0, -1).Result() },
		}, nil
	})
}

func TestCrashPassesCommandsQueuedOnTheLease(t *testing.T) {
	t.Parallel()
	report, err := crashOnRedis(t, func(guard *redisdedup.Guard, _ *redis.Client, list string) consumer.Handler {
		return sales.ConfirmByRedis(guard, list)
	})
	if err != nil || min(report.Crashes, report.Failures, report.Rebalances) < 2*2 {
		t.Errorf("%v: %v", report, err)
	}
}

// mailing sends straight to the list, unless skip says otherwise.
func mailing(skip func(lease *redisdedup.Lease, sent int64) bool) func(*redisdedup.Guard, *redis.Client, string) consumer.Handler {
	return func(guard *redisdedup.Guard, client *redis.Client, list string) consumer.Handler {
		return guard.Handler(func(ctx context.Context, lease *redisdedup.Lease, m *consumer.Message) error {
			sent, err := client.LPosCount(ctx, list, m.ID(), 0, redis.LPosArgs{}).Result()
			if err != nil || skip(lease, int64(len(sent))) {
				return err
			}
			return client.RPush(ctx, list, m.ID()).Err()
		})
	}
}

func TestCrashCatchesACommandThatIsNotQueued(t *testing.T) {
	t.Parallel()
	_, err := crashOnRedis(t, mailing(func(*redisdedup.Lease, int64) bool { return false }))
	expectCaught(t, err, `crashes just before the commit of "o1"`, "twice, not once: o1")
}

func TestCrashCatchesAWorkerThatWakesAfterItsLease(t *testing.T) {
	t.Parallel()
	_, err := crashOnRedis(t, mailing(func(lease *redisdedup.Lease, sent int64) bool { return lease.MayHaveRun() && sent > 0 }))
	expectCaught(t, err, `the partition moves just before the call for "o1"`, "twice, not once: o1")
}
