package consumer_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/consumer"
)

func TestOrderByPartitionLetsNoOtherKeyPassAFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "a", "b", "c", "a")
	var order []int64
	longest := 0
	run := r.run(r.consumer(consumer.Config{Ordering: consumer.OrderByPartition, ParkAfter: 1}), scripted{
		pace: consumer.Pace{MaxRun: 100},
		park: func(*consumer.Message, error) error { return nil },
		handle: func(_ context.Context, run []*consumer.Message) []error {
			longest = max(longest, len(run))
			results := make([]error, len(run))
			for i, m := range run { // as a store does, which goes on with other keys
				if m.Offset == 2 && m.Attempt() < 4 {
					results[i] = errDeclined
				} else {
					order = append(order, m.Offset)
				}
			}
			return results
		},
	})
	r.awaitNoLag()
	if run.stop(); !slices.Equal(order, []int64{0, 1, 2, 3, 4}) || longest != 2 {
		t.Errorf("effects in the order %v, in runs of up to %d", order, longest)
	}
}

func TestUnorderedHandlesOneKeyAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(keys(8, 1)...)
	var arrived atomic.Int64
	all := make(chan struct{})
	r.run(r.consumer(consumer.Config{Ordering: consumer.Unordered}), consumer.HandlerFunc(func(ctx context.Context, _ *consumer.Message) error {
		if arrived.Add(1) == 8 {
			close(all)
		}
		return hold(ctx, all)
	}))
	if r.awaitNoLag(); arrived.Load() != 8 {
		t.Errorf("%d calls, want 8", arrived.Load())
	}
}

func TestStuckMessageIsCancelledAndAloneCountsAnAttempt(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "b", "c")
	var mu sync.Mutex
	attempts := map[int64]int{}
	run := r.run(r.consumer(consumer.Config{MaxProcessingTime: 50 * time.Millisecond}), scripted{
		pace: consumer.Pace{MaxRun: 100},
		handle: func(ctx context.Context, run []*consumer.Message) []error {
			if slices.ContainsFunc(run, func(m *consumer.Message) bool { return m.Offset == 1 && m.Attempt() == 1 }) {
				if <-ctx.Done(); !errors.Is(context.Cause(ctx), consumer.ErrTooSlow) {
					t.Errorf("cancelled by %v", context.Cause(ctx))
				}
				return slices.Repeat([]error{consumer.Permanent(ctx.Err())}, len(run))
			}
			mu.Lock()
			defer mu.Unlock()
			for _, m := range run {
				attempts[m.Offset] = m.Attempt()
			}
			return nil
		},
	})
	r.awaitNoLag()
	if run.stop(); attempts[0] != 1 || attempts[1] != 2 || attempts[2] != 1 {
		t.Errorf("the attempts by offset are %v", attempts)
	}
}

func TestPausedPartitionWaitsWhileOthersFlow(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	r.send(keys(40, 40)...)
	first, second := consumer.Partition{Topic: topic}, consumer.Partition{Topic: topic, Number: 1}
	c := r.consumer(consumer.Config{Topics: []string{topic, "missing"}})
	lag := func() map[consumer.Partition]int64 {
		lag, err := c.Lag(r.ctx)
		r.must(err)
		return lag
	}
	before := lag()
	if len(before) != 2 || before[first]+before[second] != 40 {
		t.Fatalf("the lag before joining is %v", before)
	}
	c.PauseAll()
	c.Resume(second)
	c.Pause() // an empty list names no partition
	c.Resume()
	var l ledger
	r.run(c, l.handler())
	r.until("one partition is done and the other fetched", func() bool { return lag()[second] == 0 && c.Health().Partitions[0].Window > 0 })
	if h := c.Health(); int64(l.len()) != before[second] || lag()[first] != before[first] || h.Err != nil || !h.Partitions[0].Paused || h.Partitions[1].Paused {
		t.Errorf("%d effects, lag %v and health %+v", l.len(), lag(), h)
	}
	c.Resume(first)
	r.awaitNoLag()
	r.wantEachOnce(&l)
}

func TestPauseKeepsTheOrderOfFetch(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.must(r.CreateTopic(r.ctx, "refunds", 1))
	r.send("a", "a", "a")
	c := r.consumer(consumer.Config{Topics: []string{topic, "refunds"}})
	r.fetch(c, 1)
	c.Pause(consumer.Partition{Topic: topic})
	r.send("a")
	r.until("all are fetched", func() bool { return c.Health().Partitions[0].Window == 4 })
	r.sendTo("refunds", "b")
	if m := r.fetch(c, 1)[0]; m.Topic != "refunds" {
		t.Errorf("got offset %d of the paused partition", m.Offset)
	}
	c.ResumeAll()
	if got := offsets(r.fetch(c, 3)); !slices.Equal(got, []int64{1, 2, 3}) {
		t.Errorf("after Resume came offsets %v", got)
	}
}

func TestHealthNamesTheMessageThatAPartitionWaitsFor(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(keys(10, 10)...)
	c := r.consumer(consumer.Config{Window: 4})
	if c.Health().Err == nil {
		t.Error("a consumer outside its group is healthy")
	}
	var mended atomic.Bool
	r.run(c, consumer.HandlerFunc(func(_ context.Context, m *consumer.Message) error {
		if m.Offset == 2 && !mended.Load() {
			return consumer.RetryAfter(10*time.Millisecond, errDeclined)
		}
		return nil
	}))
	r.until("the stall shows", func() bool { return errors.Is(c.Health().Err, errDeclined) })
	h := c.Health()
	if p := h.Partitions[0]; p.Oldest != 2 || p.Failing != 1 || p.Failure.ID != "2" || !strings.Contains(h.Err.Error(), "partition 0: the window is full and waits for offset 2") {
		t.Errorf("%v: %+v", h.Err, p)
	}
	mended.Store(true)
	r.until("all is committed", func() bool { return c.Health().Partitions[0].Committed == 10 })
	if h := c.Health(); h.Err != nil || h.Partitions[0].Failure != nil {
		t.Errorf("after the recovery: %+v", h)
	}
	if r.must(c.Close()); !errors.Is(c.Health().Err, consumer.ErrClosed) {
		t.Errorf("after Close: %v", c.Health().Err)
	}
}

func TestHealthNamesAHandlerThatIgnoresItsContext(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a")
	release := make(chan struct{})
	c := r.consumer(consumer.Config{MaxProcessingTime: time.Millisecond})
	r.run(c, consumer.HandlerFunc(func(context.Context, *consumer.Message) error { return hold(r.ctx, release) }))
	r.until("the handler is overdue", func() bool { return errors.Is(c.Health().Err, consumer.ErrTooSlow) })
	r.wantCommitted(0)
	close(release)
	r.awaitNoLag()
	r.must(c.Health().Err)
}
