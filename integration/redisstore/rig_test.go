// Package redisstore_test tests redisdedup on real servers.
package redisstore_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/integration/faultproxy"
	"github.com/onceward/onceward/integration/internal/logbook"
	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/integration/redistest"
)

const (
	topic = "orders"
	// longLease outlasts a test.
	longLease = 2 * time.Minute
	// shortLease is for tests that wait for a lock to run out, or to be extended.
	shortLease = 3 * time.Second
)

type effect = func(context.Context, *redisdedup.Lease) ([]byte, error)

// rig is one store, and a client that no fault touches. Its handlers append to a
// list, which shows every repeat and the order.
type rig struct {
	*redisdedup.Guard
	t      testing.TB
	ctx    context.Context
	client redis.UniversalClient
	config redisdedup.Config
	logs   *logbook.Book
}

// newRig uses the shared server.
func newRig(t testing.TB, config redisdedup.Config) *rig {
	t.Helper()
	return newRigOn(t, redistest.Client(t), config)
}

func newRigOn(t testing.TB, client redis.UniversalClient, config redisdedup.Config) *rig {
	t.Helper()
	r := &rig{t: t, ctx: wait.Context(t), client: client, config: config, logs: new(logbook.Book)}
	r.config.Name = cmp.Or(config.Name, redistest.Name(t))
	r.config.Logger = r.logs.Logger(slog.LevelInfo)
	r.Guard = r.open(client)
	return r
}

// open returns another guard of the store, as in another process.
func (r *rig) open(client redis.UniversalClient) *redisdedup.Guard {
	r.t.Helper()
	guard, err := redisdedup.New(r.ctx, client, r.config)
	r.must(err)
	return guard
}

// behindProxy returns another guard, whose link to the server of options can be cut.
func (r *rig) behindProxy(options *redis.Options) (*redisdedup.Guard, *faultproxy.Proxy) {
	r.t.Helper()
	proxy := faultproxy.New(r.t, options.Addr)
	options.Addr = proxy.Addr()
	guard := r.open(redistest.Open(r.t, options))
	// With the scripts loaded, the request that a fault strikes is one that runs.
	_, err := guard.Do(r.ctx, request("warm-up"), func(context.Context, *redisdedup.Lease) ([]byte, error) { return nil, nil })
	r.must(err)
	return guard, proxy
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) wantError(err error, targets ...error) {
	r.t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			r.t.Fatalf("got %v; want an error that wraps %q", err, target)
		}
	}
}

func request(id string) dedup.Request {
	return dedup.Request{Scope: topic, ID: id, Payload: []byte("10")}
}

// message is the same to the store as request(id).
func message(id string) *consumer.Message {
	return consumer.NewMessage(kafka.Message{Topic: topic, Value: []byte("10"), Time: time.Now()}, id, 1)
}

// handle gives m to a Handler of fn once.
func handle(ctx context.Context, guard *redisdedup.Guard, m *consumer.Message, fn effect) error {
	return errors.Join(guard.Handler(func(ctx context.Context, lease *redisdedup.Lease, _ *consumer.Message) error {
		_, err := fn(ctx, lease)
		return err
	}).Handle(ctx, []*consumer.Message{m})...)
}

// push queues word for the list of effects, and returns it as the value.
func (r *rig) push(word string) effect {
	return func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
		lease.Queue().RPush(ctx, r.Key("effects"), word)
		return []byte(word), nil
	}
}

func (r *rig) never(context.Context, *redisdedup.Lease) ([]byte, error) {
	r.t.Error("the handler ran, and should not have")
	return nil, nil
}

func (r *rig) effects() []string {
	r.t.Helper()
	effects, err := r.client.LRange(r.ctx, r.Key("effects"), 0, -1).Result()
	r.must(err)
	return effects
}

func (r *rig) wantEffects(want ...string) {
	r.t.Helper()
	if got := r.effects(); !slices.Equal(got, want) {
		r.t.Errorf("effects are %q; want %q", got, want)
	}
}

func (r *rig) wantState(id string, want dedup.ClaimState) {
	r.t.Helper()
	claims, err := r.Lookup(r.ctx, []*consumer.Message{message(id)})
	r.must(err)
	if claims[0].State != want {
		r.t.Errorf("the claim on %q is %+v; want state %d", id, claims[0], want)
	}
}

// recordKey follows the documented layout, as lockKey does.
func (r *rig) recordKey(id string) string {
	return "onceward:{" + r.config.Name + "}:v1:id:6:" + topic + ":" + id
}

// lockKey returns the key of the lock that id's record names, if it names any.
func (r *rig) lockKey(id string) string {
	r.t.Helper()
	owner, err := r.client.GetRange(r.ctx, r.recordKey(id), 61, -1).Result()
	r.must(err)
	return "onceward:{" + r.config.Name + "}:v1:lock:" + owner
}

// holder returns the value of id's lock, or "" if it is free.
func (r *rig) holder(id string) string {
	r.t.Helper()
	value, err := r.client.Get(r.ctx, r.lockKey(id)).Result()
	if !errors.Is(err, redis.Nil) {
		r.must(err)
	}
	return value
}

// wantNoLocks fails if the store has any.
func (r *rig) wantNoLocks() {
	r.t.Helper()
	locks, err := r.client.Keys(r.ctx, "onceward:{"+r.config.Name+"}:v1:lock:*").Result()
	if r.must(err); len(locks) > 0 {
		r.t.Errorf("locks are left: %q", locks)
	}
}

// start runs fn in the background, and yields its result.
func start(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	return result
}

// paused is a call of Do that waits in its handler.
type paused struct {
	ctx    context.Context
	lease  *redisdedup.Lease
	resume chan struct{}
	result <-chan error
}

// pause returns once the handler holds id's lock. It runs fn when resumed.
func (r *rig) pause(guard *redisdedup.Guard, id string, fn effect) *paused {
	r.t.Helper()
	p, entered := &paused{resume: make(chan struct{})}, make(chan struct{})
	p.result = start(func() error {
		_, err := guard.Do(r.ctx, request(id), func(ctx context.Context, lease *redisdedup.Lease) ([]byte, error) {
			p.ctx, p.lease = ctx, lease
			close(entered)
			select {
			case <-p.resume:
			case <-r.ctx.Done():
			}
			return fn(ctx, lease)
		})
		return err
	})
	select {
	case <-entered:
	case err := <-p.result:
		r.t.Fatalf("Do returned %v without calling its handler", err)
	}
	return p
}

func (p *paused) finish() error {
	close(p.resume)
	return <-p.result
}
