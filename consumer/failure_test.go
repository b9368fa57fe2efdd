package consumer_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/consumer"
)

var errDeclined = errors.New("card declined")

func TestFailedMessageIsRetriedAndTheOffsetWaitsForIt(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func() error{
		"error": func() error { return errDeclined },
		"panic": func() error { panic(errDeclined) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			r.send("a", "b", "c")
			var l ledger
			release := make(chan struct{})
			r.run(r.consumer(consumer.Config{}), consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
				if m.Offset == 1 && m.Attempt() == 1 {
					return fail()
				}
				if m.Offset == 1 && hold(ctx, release) != nil {
					return ctx.Err()
				}
				return l.apply(ctx, m)
			}))
			r.awaitLog(1, "will be retried", "offset=1 attempt=1", "card declined")
			r.until("the others are done", func() bool { return l.len() == 2 && r.committed() > 0 })
			r.wantCommitted(1)
			close(release)
			r.awaitNoLag()
			r.wantEachOnce(&l)
		})
	}
}

func TestOnlyTheMessageThatPanicsInARunIsBlamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(keys(100, 3)...)
	var l ledger
	var spoiled atomic.Bool
	r.run(r.consumer(consumer.Config{MaxAttempts: 2}), scripted{
		pace: consumer.Pace{MaxRun: 100},
		handle: func(ctx context.Context, run []*consumer.Message) []error {
			if slices.ContainsFunc(run, func(m *consumer.Message) bool { return m.Offset == 50 }) {
				spoiled.CompareAndSwap(false, len(run) > 1)
				panic("poison")
			}
			return l.handler().Handle(ctx, run)
		},
		park: func(m *consumer.Message, cause error) error {
			if m.Offset != 50 || m.Attempt() != 2 || !strings.Contains(cause.Error(), "poison") {
				t.Errorf("parked offset %d at attempt %d for %v", m.Offset, m.Attempt(), cause)
			}
			return l.apply(r.ctx, m)
		},
	})
	r.awaitNoLag()
	r.wantEachOnce(&l)
	if !spoiled.Load() {
		t.Error("the poison was never in a run with others")
	}
}

func TestMessagesNotReachedComeAgainWithoutAnAttempt(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(keys(300, 7)...)
	var l ledger
	var failures atomic.Int64
	r.run(r.consumer(consumer.Config{MaxAttempts: 2}), scripted{
		pace: consumer.Pace{MaxRun: 64},
		handle: consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
			if m.Offset%30 == 0 && m.Attempt() == 1 {
				failures.Add(1)
				return errDeclined
			}
			if m.Offset%30 != 0 && m.Attempt() != 1 {
				t.Errorf("offset %d never failed, yet is at attempt %d", m.Offset, m.Attempt())
			}
			return l.apply(ctx, m)
		}).Handle,
	})
	r.awaitNoLag()
	r.wantEachOnce(&l)
	if failures.Load() != 10 {
		t.Errorf("%d failures, want 10", failures.Load())
	}
}

func TestRetryAfterIsNoAttempt(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a")
	calls := 0
	run := r.run(r.consumer(consumer.Config{MaxAttempts: 1}), consumer.HandlerFunc(func(context.Context, *consumer.Message) error {
		if calls++; calls < 5 {
			return consumer.RetryAfter(time.Millisecond, nil)
		}
		return nil
	}))
	r.awaitNoLag()
	run.stop()
	if calls != 5 {
		t.Errorf("%d calls, want 5", calls)
	}
}

func TestGivingUpWithNowhereToParkEndsRun(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		err   error
		calls int
	}{"Permanent": {consumer.Permanent(errDeclined), 1}, "MaxAttempts": {errDeclined, 3}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			r.send("a", "a", "a")
			var l ledger
			calls := 0
			member := r.consumer(consumer.Config{MaxAttempts: 3})
			err := r.run(member, consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
				if m.Offset == 1 {
					calls++
					return c.err
				}
				return l.apply(ctx, m)
			})).result()
			if !errors.Is(err, errDeclined) || !consumer.IsPermanent(err) || !errors.Is(err, consumer.ErrCannotPark) ||
				!strings.Contains(err.Error(), `topic "orders" partition 0 offset 1`) {
				t.Errorf("Run returned %v", err)
			}
			if calls != c.calls {
				t.Errorf("%d calls, want %d", calls, c.calls)
			}
			r.wantCommitted(1)

			r.run(member, l.handler())
			r.awaitNoLag()
			r.wantEachOnce(&l)
		})
	}
}

func TestParkIsRepeatedUntilItWorksAndThenTheKeyMovesOn(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "a")
	var events []string
	run := r.run(r.consumer(consumer.Config{}), scripted{
		handle: consumer.HandlerFunc(func(_ context.Context, m *consumer.Message) error {
			if events = append(events, "handle "+m.ID()); m.Offset == 0 {
				return consumer.Permanent(errDeclined)
			}
			return nil
		}).Handle,
		park: func(m *consumer.Message, cause error) error {
			if !consumer.IsPermanent(cause) || !errors.Is(cause, errDeclined) {
				t.Errorf("parked for %v", cause)
			}
			switch events = append(events, "park "+m.ID()); len(events) {
			case 2:
				return errors.New("the database is down")
			case 3:
				panic("the driver is broken")
			}
			return nil
		},
	})
	r.awaitNoLag()
	run.stop()
	if want := []string{"handle 0", "park 0", "park 0", "park 0", "handle 1"}; !slices.Equal(events, want) {
		t.Errorf("got %q, want %q", events, want)
	}
}

func TestMessageThatKeepsFailingIsOfferedToPark(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a")
	offers := 0
	run := r.run(r.consumer(consumer.Config{ParkAfter: time.Millisecond}), scripted{
		handle: consumer.HandlerFunc(func(context.Context, *consumer.Message) error { return errDeclined }).Handle,
		park: func(_ *consumer.Message, cause error) error {
			if consumer.IsPermanent(cause) || !errors.Is(cause, errDeclined) {
				t.Errorf("parked for %v, want the handler's error as it was", cause)
			}
			if offers++; offers < 3 {
				return consumer.ErrCannotPark
			}
			return nil
		},
	})
	r.awaitNoLag()
	run.stop()
	if offers != 3 {
		t.Errorf("%d offers, want 3", offers)
	}
}

func TestBrokenHandlerEndsRunAndCommitsNothing(t *testing.T) {
	t.Parallel()
	for want, handle := range map[string]func(context.Context, []*consumer.Message) []error{
		"0 results for 1 messages": func(context.Context, []*consumer.Message) []error { return []error{} },
		"Goexit": func(context.Context, []*consumer.Message) []error {
			runtime.Goexit()
			return nil
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			r.send("a")
			if err := r.run(r.consumer(consumer.Config{}), scripted{handle: handle}).result(); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("Run returned %v", err)
			}
			r.wantCommitted(0)
		})
	}
}
