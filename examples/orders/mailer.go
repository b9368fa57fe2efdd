package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/examples/orders/sales"
)

// shortLease lets a run take over soon from one that was killed. A service should keep the defaults.
const shortLease = time.Second

// mailer is where confirmations are sent, once each.
type mailer struct {
	handler consumer.Handler
	stats   func() dedup.Stats
	// sent lists the order id of each confirmation.
	sent func(context.Context) ([]string, error)
	// count tells how many each of these orders has had, at a cost that does not grow with the others.
	count func(ctx context.Context, ids []string) (map[string]int64, error)
	close func() error
}

func openMailer(ctx context.Context, d *database, redisURL string, logger *slog.Logger) (m mailer, err error) {
	open, place := sqlMailer, "without --redis"
	if redisURL != "" {
		open, place = redisMailer, "with --redis"
	}
	if m, err = open(ctx, d, redisURL, logger); err != nil {
		return m, err
	}
	// Each place knows only the confirmations that it has had.
	first, err := d.setting(ctx, "confirmations", func() (string, error) { return place, nil })
	if err == nil && first != place {
		err = fmt.Errorf("%s was first used %s; keep to that, or use an empty database", d.label, first)
	}
	if err != nil {
		return m, errors.Join(err, m.close())
	}
	return m, nil
}

func sqlMailer(ctx context.Context, d *database, _ string, logger *slog.Logger) (mailer, error) {
	store, err := d.newStore(ctx, d.pool, sqldedup.Config{Name: "mailer", Logger: logger})
	if err != nil {
		return mailer{}, fmt.Errorf("%s: %w", d.label, err)
	}
	sent := func(ctx context.Context) (ids []string, err error) {
		err = confirmationRows.readAll(ctx, d.pool, func(id string, _ int64) { ids = append(ids, id) })
		return ids, err
	}
	count := func(ctx context.Context, ids []string) (map[string]int64, error) {
		counts := map[string]int64{}
		return counts, confirmationRows.lookUp(ctx, d.pool, ids, func(id string, _ int64) { counts[id]++ })
	}
	return mailer{sales.Confirm(store), store.Stats, sent, count, func() error { return nil }}, nil
}

func redisMailer(ctx context.Context, d *database, address string, logger *slog.Logger) (mailer, error) {
	options, err := redis.ParseURL(address)
	if bad, ok := errors.AsType[*url.Error](err); ok {
		err = bad.Err // without the URL, which may hold a password
	}
	if err != nil {
		return mailer{}, fmt.Errorf("--redis: %w", err)
	}
	options.DialTimeout = cmp.Or(options.DialTimeout, connectTimeout)
	client := redis.NewClient(options)
	guard, err := redisdedup.New(ctx, client, redisdedup.Config{Name: d.topic, LeaseTime: 2 * shortLease, Logger: logger})
	if err != nil {
		return mailer{}, errors.Join(fmt.Errorf("--redis: %w", err), client.Close())
	}
	list := guard.Key("confirmations")
	sent := func(ctx context.Context) ([]string, error) { return client.LRange(ctx, list, 0, -1).Result() }
	return mailer{sales.ConfirmByRedis(guard, list), guard.Stats, sent, countInList(client, list), client.Close}, nil
}

// countInList follows a list that only grows, and so reads each entry once.
func countInList(client *redis.Client, list string) func(context.Context, []string) (map[string]int64, error) {
	var mu sync.Mutex
	var read int64
	all := map[string]int64{}
	return func(ctx context.Context, ids []string) (map[string]int64, error) {
		mu.Lock()
		defer mu.Unlock()
		fresh, err := client.LRange(ctx, list, read, -1).Result()
		if err != nil {
			return nil, fmt.Errorf("--redis: %w", err)
		}
		read += int64(len(fresh))
		for _, id := range fresh {
			all[id]++
		}
		counts := map[string]int64{}
		for _, id := range ids {
			counts[id] = all[id]
		}
		return counts, nil
	}
}
