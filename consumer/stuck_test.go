package consumer_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/consumer"
)

// failSlowly takes longer than the wait that it asks for, so retries are always ready.
func failSlowly() error {
	time.Sleep(time.Millisecond)
	return consumer.RetryAfter(time.Nanosecond, errDeclined)
}

func TestRetriesThatKeepAllWorkersBusyLeaveOtherPartitionsTheirTurns(t *testing.T) {
	t.Parallel()
	const count = 250
	r := newRig(t, 1)
	r.must(r.CreateTopic(r.ctx, "refunds", 1))
	r.send(keys(count, count)...)
	r.sendTo("refunds", keys(count, count)...)
	c := r.consumer(consumer.Config{Topics: []string{topic, "refunds"}, Workers: 1})
	c.Pause(consumer.Partition{Topic: "refunds"})
	r.run(c, consumer.HandlerFunc(func(_ context.Context, m *consumer.Message) error {
		if m.Topic == topic {
			return failSlowly()
		}
		return nil
	}))
	r.until("a message fails", func() bool {
		return slices.ContainsFunc(c.Health().Partitions, func(p consumer.PartitionHealth) bool { return p.Failing > 0 })
	})
	c.ResumeAll()
	r.until("the other partition is done", func() bool { return r.committed() == count })
}

func TestWindowThatSticksJustAfterItWasFullIsFilledAndReported(t *testing.T) {
	t.Parallel()
	const window = 80
	r := newRig(t, 1)
	r.send(keys(2*window, 1)...)
	c := r.consumer(consumer.Config{Window: window})
	r.run(c, consumer.HandlerFunc(func(_ context.Context, m *consumer.Message) error {
		if m.Offset == 3 {
			return errDeclined
		}
		return nil
	}))
	r.until("the stall shows", func() bool { return errors.Is(c.Health().Err, errDeclined) })
	r.awaitLog(1, "window is full", "offset=3 messages=80")
}

func TestCommitMakesRoomForOneMoreFetch(t *testing.T) {
	t.Parallel()
	const window, more = 80, 60
	r := newRig(t, 1)
	r.send(keys(window+more, 1)...)
	c := r.consumer(consumer.Config{Window: window})
	for _, m := range r.fetch(c, window)[:more] {
		r.must(c.Commit(r.ctx, m))
		if next := r.fetch(c, 1)[0]; next.Offset != m.Offset+window {
			t.Fatalf("offset %d made room for %d", m.Offset, next.Offset)
		}
	}
}
