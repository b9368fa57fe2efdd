package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer"
)

func TestRunHandlesEachMessageOnceInKeyOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, 8)
	r.send(keys(5000, 97)...)
	var l ledger
	var inUse sync.Map
	run := r.run(r.consumer(consumer.Config{Window: 100}), consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		if _, taken := inUse.LoadOrStore(string(m.Key), true); taken {
			t.Errorf("key %s is in two calls at once", m.Key)
		}
		defer inUse.Delete(string(m.Key))
		return l.apply(ctx, m)
	}))
	r.send(keys(5000, 97)...)
	r.awaitNoLag()
	run.stop()
	r.wantEachOnce(&l)
}

func TestRunWorksOnAsManyKeysAtOnceAsAllowed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ config, pace, want int }{{4, 0, 4}, {4, 9, 4}, {9, 3, 3}, {0, 0, 64}, {0, 100, 100}, {0, 999, 256}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			r.send(keys(600, 300)...)
			var busy atomic.Int64
			full := make(chan struct{})
			fill := sync.OnceFunc(func() { close(full) })
			r.run(r.consumer(consumer.Config{Workers: c.config}), scripted{
				pace: consumer.Pace{MaxRun: 1, Workers: c.pace},
				handle: consumer.HandlerFunc(func(ctx context.Context, _ *consumer.Message) error {
					defer busy.Add(-1)
					switch n := int(busy.Add(1)); {
					case n == c.want:
						fill()
					case n > c.want:
						t.Errorf("%d calls at once, want %d at most", n, c.want)
					}
					return hold(ctx, full)
				}).Handle,
			})
			r.awaitNoLag()
		})
	}
}

func TestMessagesWithoutKeyKeepPartitionOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(make([]string, 500)...)
	var l ledger
	r.run(r.consumer(consumer.Config{}), consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		if m.Offset%100 == 0 && m.Attempt() == 1 {
			return errors.New("not yet")
		}
		return l.apply(ctx, m)
	}))
	r.awaitNoLag()
	r.wantEachOnce(&l)
}

func TestOneHotKeyFillsRuns(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(keys(1000, 1)...)
	var l ledger
	var sizes []int
	run := r.run(r.consumer(consumer.Config{}), scripted{
		pace: consumer.Pace{MaxRun: 50},
		handle: func(ctx context.Context, run []*consumer.Message) []error {
			sizes = append(sizes, len(run))
			return l.handler().Handle(ctx, run)
		},
	})
	r.awaitNoLag()
	run.stop()
	r.wantEachOnce(&l)
	if slices.Max(sizes) != 50 {
		t.Errorf("the runs had sizes %v, want some of 50 and none longer", sizes)
	}
}

func TestWorkersDoNotWaitForCommits(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a")
	inFlight, answer := make(chan struct{}, 1000), make(chan struct{})
	tap := editing(func(*kmsg.OffsetCommitResponse) {
		inFlight <- struct{}{}
		_ = hold(r.ctx, answer)
	})
	var l ledger
	run := r.run(r.consumer(consumer.Config{Dialer: tap.dialer(), Workers: 1}), l.handler())
	receive(r, inFlight, "the first commit")
	r.send(keys(300, 1)...)
	r.until("all are handled", func() bool { return l.len() == r.sent })
	close(answer)
	run.stop()
	r.wantCommitted(r.sent)
	if n := tap.count(kmsg.OffsetCommit); n > 3 {
		t.Errorf("%d commit requests, want the messages to share them", n)
	}
}

func TestFullWindowWaitsAndNamesItsMessage(t *testing.T) {
	t.Parallel()
	const valueAndHeader = 100 + len("idempotency-key")
	for name, config := range map[string]consumer.Config{
		"messages": {Window: 10},
		"bytes":    {WindowBytes: 10 * valueAndHeader},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 2)
			r.send(keys(200, 200)...)
			release := make(chan struct{})
			var l ledger
			var handled, last [2]atomic.Int64
			r.run(r.consumer(config), consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
				if m.Partition == 0 && m.Offset == 0 {
					if err := hold(ctx, release); err != nil {
						return err
					}
				}
				handled[m.Partition].Add(1)
				last[m.Partition].Store(m.HighWaterMark)
				return l.apply(ctx, m)
			}))
			r.awaitLog(1, "window is full", "topic=orders partition=0 offset=0 messages=10")
			r.until("the other partition is done", func() bool { return handled[1].Load() > 10 && handled[1].Load() == last[1].Load() })
			if n := handled[0].Load(); n != 9 {
				t.Errorf("%d messages passed the held one, want 9", n)
			}
			close(release)
			r.awaitNoLag()
			r.wantEachOnce(&l)
		})
	}
}

func TestRunDrainsAndCommitsWhenItsContextEnds(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "a", "a")
	c := r.consumer(consumer.Config{})
	type valueKey struct{}
	ctx, cancel := context.WithCancel(context.WithValue(r.ctx, valueKey{}, "kept"))
	defer cancel()
	var l ledger
	r.must(c.Run(ctx, consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		cancel()
		if ctx.Err() != nil || ctx.Value(valueKey{}) != "kept" {
			t.Errorf("the handler's context has error %v and value %v", ctx.Err(), ctx.Value(valueKey{}))
		}
		return l.apply(ctx, m)
	})))
	r.wantCommitted(1)

	r.run(c, l.handler())
	r.awaitNoLag()
	r.wantEachOnce(&l)
}

func TestHandlerThatOutlastsTheDrainIsCancelledAndNotBlamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a")
	c := r.consumer(consumer.Config{DrainTimeout: 10 * time.Millisecond, MaxAttempts: 1})
	started := make(chan int)
	stuck := consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		started <- m.Attempt()
		return hold(ctx, nil)
	})
	for range 2 {
		run := r.run(c, stuck)
		if attempt := receive(r, started, "the handler"); attempt != 1 {
			t.Errorf("attempt %d, want 1", attempt)
		}
		run.stop()
	}
	r.wantCommitted(0)
}

func TestCloseEndsRunAfterItsWorkIsCommitted(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a")
	c := r.consumer(consumer.Config{})
	started, stopping := make(chan struct{}), make(chan struct{})
	run := r.run(c, scripted{
		handle: consumer.HandlerFunc(func(ctx context.Context, _ *consumer.Message) error {
			close(started)
			return hold(ctx, stopping)
		}).Handle,
		maintain: func(ctx context.Context) error {
			defer close(stopping)
			return hold(ctx, nil)
		},
	})
	receive(r, started, "the handler")
	r.must(c.Close())
	r.must(c.Close())
	r.wantCommitted(1)
	if err := run.result(); !errors.Is(err, consumer.ErrClosed) {
		t.Errorf("Run returned %v, want ErrClosed", err)
	}
}

func TestRunAndCloseEndWhenNoBrokerAnswers(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*tap){"refused": (*tap).sever, "silent": (*tap).mute} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			r.send("a")
			var tap tap
			c := r.consumer(consumer.Config{Dialer: tap.dialer(), SessionTimeout: shortSession})
			ctx, cancel := context.WithCancel(r.ctx)
			defer cancel()
			r.must(c.Run(ctx, consumer.HandlerFunc(func(context.Context, *consumer.Message) error {
				fault(&tap)
				cancel()
				return nil
			})))
			if err := c.Close(); err == nil {
				t.Error("Close did not report the commit that it could not make")
			}
			r.wantCommitted(0)
		})
	}
}

func TestMaintainErrorEndsRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	broken := errors.New("the parked table is gone")
	err := r.run(r.consumer(consumer.Config{}), scripted{maintain: func(context.Context) error { return broken }}).result()
	if !errors.Is(err, broken) {
		t.Errorf("Run returned %v, want Maintain's error", err)
	}
}

// widening allows a second call only once it has been asked more often than
// heartbeats would cause in the time that a test has.
type widening struct {
	consumer.HandlerFunc
	asked *atomic.Int32
}

func (w widening) Pace() consumer.Pace {
	if w.asked.Add(1) > 30 {
		return consumer.Pace{MaxRun: 1, Workers: 2}
	}
	return consumer.Pace{MaxRun: 1, Workers: 1}
}

func TestPaceIsAskedAgainWhileEveryCallIsStuck(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("stuck", "other")
	var stuck atomic.Bool
	passed := make(chan struct{})
	run := r.run(r.consumer(consumer.Config{SessionTimeout: 10 * testTimeout}), widening{func(context.Context, *consumer.Message) error {
		if stuck.Swap(true) {
			close(passed)
		}
		select {
		case <-passed:
		case <-r.ctx.Done():
		}
		return nil
	}, new(atomic.Int32)})
	receive(r, passed, "the second call")
	run.stop()
}
