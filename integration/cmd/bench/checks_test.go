package main

import (
	"context"
	"errors"
	"testing"

	"github.com/onceward/onceward/consumer"
)

func TestAudit(t *testing.T) {
	for name, c := range map[string]struct {
		numbers []int
		sound   bool
	}{
		"all, in any order of keys": {[]int{2, 0, 1}, true},
		"one lost":                  {[]int{0, 2}, false},
		"one doubled":               {[]int{0, 1, 1, 2}, false},
		"one in place of another":   {[]int{0, 1, 3}, false},
		"one ahead of its key":      {[]int{keyCount, 1, 2}, false},
	} {
		var (
			a   audit
			err error
		)
		for _, n := range c.numbers {
			key, value := blankRecord()
			stamp(key, value, n)
			err = errors.Join(err, a.see(value))
		}
		if err = errors.Join(err, a.complete(3)); errors.Is(err, errWrongWork) == c.sound {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTally(t *testing.T) {
	want := tally{"a": 1, "b": 2}
	if err := want.check(tally{"a": 1, "b": 2, "untouched": 0}); err != nil {
		t.Error(err)
	}
	for _, got := range []tally{{"a": 1}, {"a": 2, "b": 2}, {"a": 2, "b": 1}, {"a": 1, "b": 2, "c": 1}} {
		if err := want.check(got); !errors.Is(err, errWrongWork) {
			t.Errorf("%v passes for %v: %v", got, want, err)
		}
	}
}

func TestOneOrderInTenIsResentAndCountsOnce(t *testing.T) {
	messages, want := orderBacklog(generateOrders()[:1000])
	ids := map[string]bool{}
	for _, m := range messages {
		ids[m.id] = true
	}
	if booked := len(want["SELECT id, 1 FROM orders"]); len(messages) != 1100 || len(ids) != 1000 || booked != 1000 {
		t.Errorf("%d messages with %d ids, for %d orders", len(messages), len(ids), booked)
	}
}

func TestWhatTheBrokersLackIsNoticed(t *testing.T) {
	r := &rig{options: options{shrink: 1}, dir: t.TempDir()}
	// With no result to give, prepare does the checks, and measure tidies up.
	checked := errors.New("checked")
	_, err := r.measure(t.Context(), row{prepare: func(ctx context.Context, r *rig) (contest, error) {
		records, orders, err := r.newStreams(ctx)
		if err == nil {
			err = records.fill(ctx, 99)
		}
		if err == nil {
			err = records.checkRecords(ctx, 99)
		}
		if err != nil {
			return contest{}, err
		}
		if err := records.checkRecords(ctx, 100); !errors.Is(err, errWrongWork) {
			t.Errorf("a record was never written: %v", err)
		}
		messages, _ := paymentBacklog(10, accounts)
		idle := consumer.HandlerFunc(func(context.Context, *consumer.Message) error { return nil })
		if _, err := orders.drain(ctx, messages, "", byConsumer(idle)); err != nil {
			return contest{}, err
		}
		_, err = orders.drain(ctx, messages, "", func(_ context.Context, _ stream, watch *stopwatch) error {
			watch.arrived()
			watch.handled(len(messages))
			return nil
		})
		if !errors.Is(err, errWrongWork) {
			t.Errorf("a backlog was never read: %v", err)
		}
		return contest{}, checked
	}})
	if !errors.Is(err, checked) {
		t.Fatal(err)
	}
}
