// Package handlers_test tries package deduptest, with which users test their
// handlers, on the stores that need a server.
package handlers_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/deduptest"
	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/integration/redistest"
	"github.com/onceward/onceward/producer"
)

func TestTesterServesTheRedisGuard(t *testing.T) {
	guard, err := redisdedup.New(t.Context(), redistest.Client(t), redisdedup.Config{Name: redistest.Name(t)})
	if err != nil {
		t.Fatal(err)
	}
	var mailed []string
	tester := deduptest.New(t, deduptest.Config{Store: guard, Handler: guard.Handler(
		func(_ context.Context, _ *redisdedup.Lease, m *consumer.Message) error {
			switch value := string(m.Value); {
			case value == "permanent":
				return consumer.Permanent(errors.New("no such address"))
			case value == "flaky" && m.Attempt() == 1:
				return errors.New("the mail server is down")
			}
			mailed = append(mailed, m.ID())
			return nil
		})})

	for _, step := range []struct {
		id, value string
		want      deduptest.Outcome
	}{
		{"1", "hello", deduptest.Applied},
		{"1", "hello", deduptest.Duplicate},
		{"1", "goodbye", deduptest.Conflict},
		{"2", "flaky", deduptest.Failed},
		{"2", "flaky", deduptest.Applied},
		{"3", "permanent", deduptest.Failed},
	} {
		got := tester.Deliver(producer.WithID(kafka.Message{Topic: "mail", Value: []byte(step.value)}, step.id))
		if got.Outcome != step.want || errors.Is(got.Err, consumer.ErrCannotPark) != (step.value == "permanent") {
			t.Errorf("%+v: got %s, %v", step, got.Outcome, got.Err)
		}
	}
	if !slices.Equal(mailed, []string{"1", "2"}) {
		t.Errorf("mailed %v", mailed)
	}
}
