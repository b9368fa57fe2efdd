// Package recipes_test shows popular recipes failing, each beside one that works.
package recipes_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/go-sql-driver/mysql"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/mysqltest"
	"github.com/onceward/onceward/integration/redistest"
	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/producer"
)

const deliveries = 3

func TestKeyThatIncludesAnAutoIncrementIDAcceptsAnOrderManyTimes(t *testing.T) {
	t.Parallel()
	const duplicateEntry = 1062
	for keys, want := range map[string]int{"PRIMARY KEY (id, order_id)": deliveries, "PRIMARY KEY (id), UNIQUE (order_id)": 1} {
		db := mysqltest.Open(t, mysqltest.Config(t))
		_, err := db.ExecContext(t.Context(), "CREATE TABLE orders (id BIGINT AUTO_INCREMENT, order_id VARBINARY(64) NOT NULL, "+keys+")")
		must.Succeed(t, err)
		for range deliveries {
			_, err := db.ExecContext(t.Context(), "INSERT INTO orders (order_id) VALUES ('order-7')")
			if refusal, is := errors.AsType[*mysql.MySQLError](err); !is || refusal.Number != duplicateEntry {
				must.Succeed(t, err)
			}
		}
		var rows int
		if must.Succeed(t, db.QueryRowContext(t.Context(), "SELECT count(*) FROM orders").Scan(&rows)); rows != want {
			t.Errorf("with %s the order has %d rows; want %d", keys, rows, want)
		}
	}
}

func TestLockWithoutADoneMarkerLetsARedeliveryThrough(t *testing.T) {
	t.Parallel()
	ctx, client, name := t.Context(), redistest.Client(t), redistest.Name(t)
	locks := redsync.New(goredis.NewPool(client))
	guard, err := redisdedup.New(ctx, client, redisdedup.Config{Name: name})
	must.Succeed(t, err)

	var underLock, underGuard int
	for range deliveries {
		lock := locks.NewMutex(name+":order-7", redsync.WithExpiry(time.Minute))
		if lock.TryLockContext(ctx) == nil {
			if underLock++; locks.NewMutex(lock.Name()).TryLockContext(ctx) == nil {
				t.Error("the lock let in a second worker at once")
			}
			_, err := lock.UnlockContext(ctx)
			must.Succeed(t, err)
		}
		_, err := guard.Do(ctx, dedup.Request{ID: "order-7"}, func(context.Context, *redisdedup.Lease) ([]byte, error) {
			underGuard++
			return nil, nil
		})
		must.Succeed(t, err)
	}
	if underLock != deliveries || underGuard != 1 {
		t.Errorf("the work was done %d times under the lock, and %d under the guard", underLock, underGuard)
	}
}

func TestSecondGroupRepeatsABacklogThatASecondMemberShares(t *testing.T) {
	t.Parallel()
	const backlog = 40
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cluster := brokertest.New(t)
	must.Succeed(t, cluster.CreateTopic(ctx, "orders", 2))
	p, err := producer.New(producer.Config{Brokers: cluster.Addrs(), Balancer: &kafka.RoundRobin{}})
	must.Succeed(t, err)
	for i := range backlog {
		must.Succeed(t, p.Send(ctx, kafka.Message{Topic: "orders", Value: fmt.Append(nil, i)}))
	}
	must.Succeed(t, p.Close())

	if handled := drain(ctx, t, cluster.Addrs(), 2, "first", "second"); handled != [2]int{backlog, backlog} {
		t.Errorf("two groups handled %v of %d messages", handled, backlog)
	}
	if handled := drain(ctx, t, cluster.Addrs(), 1, "shared", "shared"); handled != [2]int{backlog / 2, backlog / 2} {
		t.Errorf("two members handled %v of %d messages", handled, backlog)
	}
}

// drain starts two consumers, lets them work once each has its share of partitions, and counts
// what each has handled when no group is behind.
func drain(ctx context.Context, t *testing.T, brokers []string, share int, groups ...string) (handled [2]int) {
	var (
		members [2]*consumer.Consumer
		running sync.WaitGroup
	)
	working, stop := context.WithCancel(ctx)
	defer running.Wait()
	defer stop()
	for i, group := range groups {
		c, err := consumer.New(consumer.Config{Brokers: brokers, GroupID: group, Topics: []string{"orders"}, Workers: 1, SessionTimeout: 3 * time.Second})
		must.Succeed(t, err)
		t.Cleanup(func() { must.Succeed(t, c.Close()) })
		c.PauseAll()
		members[i] = c
		running.Go(func() {
			if err := c.Run(working, consumer.HandlerFunc(func(context.Context, *consumer.Message) error { handled[i]++; return nil })); err != nil {
				t.Error(err)
			}
		})
	}
	await := func(reached func(*consumer.Consumer) bool) {
		for pause := retry.New(time.Millisecond, 50*time.Millisecond); !reached(members[0]) || !reached(members[1]); {
			must.Succeed(t, pause.Wait(ctx))
		}
	}
	await(func(c *consumer.Consumer) bool { return len(c.Health().Partitions) == share })
	members[0].ResumeAll()
	members[1].ResumeAll()
	await(func(c *consumer.Consumer) bool {
		lag, err := c.Lag(ctx)
		must.Succeed(t, err)
		return !slices.ContainsFunc(slices.Collect(maps.Values(lag)), func(behind int64) bool { return behind > 0 })
	})
	stop()
	running.Wait()
	return handled
}
