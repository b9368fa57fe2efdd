package storecontract

import (
	"cmp"
	"context"
	"errors"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/retry"
)

const (
	topic = "orders"
	// testTimeout only turns a hang into a failure.
	testTimeout = time.Minute
)

type fixture struct {
	*testing.T
	ctx     context.Context
	backend Backend
	// store has the default Config.
	store Store
	// offset is that of the next message.
	offset int64
}

func newFixture(t *testing.T, backend Backend) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	f := &fixture{T: t, ctx: ctx, backend: backend}
	f.store = f.open(Config{})
	return f
}

func (f *fixture) open(config Config) Store {
	f.Helper()
	config.Name = cmp.Or(config.Name, "billing")
	store, err := f.backend.Open(f.ctx, config)
	f.must(err)
	return store
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) wantError(err, target error) {
	f.Helper()
	if !errors.Is(err, target) {
		f.Fatalf("got %v; want an error that wraps %q", err, target)
	}
}

func equal[T any](f *fixture, what string, got, want T) {
	f.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		f.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (f *fixture) effects() []string {
	f.Helper()
	effects, err := f.backend.Effects(f.ctx)
	f.must(err)
	return effects
}

func (f *fixture) wantEffects(want ...string) {
	f.Helper()
	equal(f, "effects", f.effects(), want)
}

// message returns the next message of the log. Each id has a key of its own.
func (f *fixture) message(id, value string) *consumer.Message {
	f.offset++
	return consumer.NewMessage(kafka.Message{
		Topic: topic, Partition: 3, Offset: f.offset, Key: []byte("key of " + id), Value: []byte(value),
		Time: time.Now().Truncate(time.Millisecond),
	}, id, 1)
}

// requestOf returns the Request that is the same to a store as m.
func requestOf(m *consumer.Message) dedup.Request {
	return dedup.Request{Scope: m.Topic, ID: m.ID(), Key: m.Key, Payload: m.Value}
}

// apply is the usual handler.
func apply(record Record, m *consumer.Message) error { return record(m.ID() + "=" + string(m.Value)) }

// recording is a function for Do whose effect is also its value.
func recording(effect string) func(Record) ([]byte, error) {
	return func(record Record) ([]byte, error) { return []byte(effect), record(effect) }
}

func (f *fixture) never(Record) ([]byte, error) {
	f.Error("the function ran, and should not have")
	return nil, nil
}

// offer feeds run to handler as a consumer would, and returns the first failure
// that would count as an attempt.
func offer(ctx context.Context, handler consumer.Handler, run ...*consumer.Message) error {
	backoff := retry.New(time.Millisecond, 20*time.Millisecond)
	for len(run) > 0 {
		size := min(len(run), max(handler.Pace().MaxRun, 1))
		results := handler.Handle(ctx, run[:size])
		done := 0
		for done < size && (results == nil || results[done] == nil) {
			done++
		}
		if run = run[done:]; done == size {
			continue
		}
		if _, uncounted := consumer.RetryDelay(results[done]); !uncounted && !errors.Is(results[done], consumer.ErrNotReached) {
			return results[done]
		}
		if err := backoff.Wait(ctx); err != nil {
			return errors.Join(results[done], err)
		}
	}
	return nil
}

func (f *fixture) deliver(store Store, run ...*consumer.Message) {
	f.Helper()
	f.must(offer(f.ctx, store.Handler(apply), run...))
}

// wantSetAside checks that store neither applies nor loses m: it parks it, or
// leaves it with the consumer as a permanent failure.
func (f *fixture) wantSetAside(store Store, m *consumer.Message) {
	f.Helper()
	err := offer(f.ctx, store.Handler(func(Record, *consumer.Message) error {
		f.Errorf("the handler ran for %q at offset %d", m.ID(), m.Offset)
		return nil
	}), m)
	if err == nil {
		equal(f, "the state of a committed message", f.lookup(store, m)[0].State, dedup.ClaimParked)
	} else if !consumer.IsPermanent(err) {
		f.Errorf("got %v; want a permanent error", err)
	}
}

func (f *fixture) lookup(store Store, messages ...*consumer.Message) []dedup.Claim {
	f.Helper()
	claims, err := store.Lookup(f.ctx, messages)
	f.must(err)
	if len(claims) != len(messages) {
		f.Fatalf("Lookup gave %d claims for %d messages", len(claims), len(messages))
	}
	return claims
}

func (f *fixture) conflicts(store Store) (all []dedup.Conflict) {
	f.Helper()
	for conflict, err := range store.Conflicts(f.ctx) {
		f.must(err)
		all = append(all, conflict)
	}
	return all
}

// await polls, for what a store does by its own clock.
func (f *fixture) await(what string, met func() bool) {
	f.Helper()
	for backoff := retry.New(time.Millisecond, 20*time.Millisecond); !met(); {
		if backoff.Wait(f.ctx) != nil {
			f.Fatalf("timed out waiting for %s", what)
		}
	}
}
