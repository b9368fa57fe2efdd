package consumer_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer"
)

// shortSession is for members whose session a test lets expire.
const shortSession = time.Second

func offsets(messages []*consumer.Message) (all []int64) {
	for _, m := range messages {
		all = append(all, m.Offset)
	}
	return all
}

func TestCommitMarksOneMessageAndTheOffsetCoversThePrefix(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(keys(4, 1)...)
	c := r.consumer(consumer.Config{})
	m := r.fetch(c, 4)
	for _, step := range []struct{ commit, want int }{{2, 0}, {0, 1}, {0, 1}, {1, 3}, {3, 4}} {
		r.must(c.Commit(r.ctx, m[step.commit]))
		r.wantCommitted(step.want)
	}
}

func TestMessagesFinishedPastAHeldOneSurviveACrash(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(keys(10, 10)...)
	var tap tap
	first := r.consumer(consumer.Config{Dialer: tap.dialer(), SessionTimeout: shortSession})
	r.must(first.Commit(r.ctx, slices.Delete(r.fetch(first, 10), 3, 4)...))
	tap.sever()
	r.must(first.Close())
	r.wantCommitted(3)

	r.send("k10")
	second := r.consumer(consumer.Config{})
	again := r.fetch(second, 2)
	if got := offsets(again); !slices.Equal(got, []int64{3, 10}) {
		t.Fatalf("after the crash came offsets %v, want 3 and 10", got)
	}
	r.must(second.Commit(r.ctx, again...))
	r.wantCommitted(11)
}

func TestStalledMembersCommitIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(keys(10, 1)...)
	var tap tap
	a := r.consumer(consumer.Config{Dialer: tap.dialer(), SessionTimeout: shortSession})
	m := r.fetch(a, 2)
	r.must(a.Commit(r.ctx, m[0]))
	tap.sever()

	b := r.consumer(consumer.Config{})
	r.must(b.Commit(r.ctx, r.fetch(b, 9)...))
	r.must(b.Close())
	tap.mend()

	if err := a.Commit(r.ctx, m[1]); !errors.Is(err, consumer.ErrRevoked) {
		t.Errorf("the stale commit returned %v, want ErrRevoked", err)
	}
	r.wantCommitted(10)
	r.send("k0")
	if next := r.fetch(a, 1)[0]; next.Offset != 10 {
		t.Errorf("the stalled member went on at offset %d, want 10", next.Offset)
	}
}

func TestNothingFurtherStartsOnceACommitIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "a", "a")
	held, rejoin := make(chan struct{}), make(chan struct{})
	var refused atomic.Bool
	tap := &tap{edit: func(resp kmsg.Response) {
		switch resp := resp.(type) {
		case *kmsg.OffsetCommitResponse:
			if hold(r.ctx, held) == nil && !refused.Swap(true) {
				resp.Topics[0].Partitions[0].ErrorCode = int16(kafka.IllegalGeneration)
			}
		case *kmsg.JoinGroupResponse:
			if refused.Load() {
				_ = hold(r.ctx, rejoin)
			}
		}
	}}
	started := make(chan int64, 3)
	run := r.run(r.consumer(consumer.Config{Dialer: tap.dialer()}), consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		if started <- m.Offset; m.Offset == 1 {
			close(held)
			<-ctx.Done()
		}
		return nil
	}))
	r.awaitLog(1, "went on without this member")
	run.stop()
	close(rejoin)
	if len(started) != 2 {
		t.Errorf("%d messages started, want the 2 from before the refusal", len(started))
	}
	r.wantCommitted(1)
}

func TestConcurrentCommitsShareRequests(t *testing.T) {
	t.Parallel()
	r := newRig(t, 4)
	r.send(keys(100, 100)...)
	inFlight, answer := make(chan struct{}, 100), make(chan struct{})
	tap := editing(func(*kmsg.OffsetCommitResponse) {
		inFlight <- struct{}{}
		_ = hold(r.ctx, answer)
	})
	c := r.consumer(consumer.Config{Dialer: tap.dialer()})
	messages := r.fetch(c, 100)
	var commits sync.WaitGroup
	commits.Go(func() {
		if err := c.Commit(r.ctx, messages[0]); err != nil {
			t.Error(err)
		}
	})
	receive(r, inFlight, "the first commit")
	ended, cancel := context.WithCancel(r.ctx)
	cancel()
	for _, m := range messages[1:] {
		if err := c.Commit(ended, m); !errors.Is(err, context.Canceled) {
			t.Errorf("a commit that nobody answered returned %v", err)
		}
	}
	close(answer)
	commits.Wait()
	r.awaitNoLag()
	if n := tap.count(kmsg.OffsetCommit); n != 2 {
		t.Errorf("%d commit requests, want 2", n)
	}
}

func TestCommitDropsMetadataThatTheBrokerWillNotTake(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "b", "c")
	var refused atomic.Bool
	tap := editing(func(resp *kmsg.OffsetCommitResponse) {
		if !refused.Swap(true) {
			resp.Topics[0].Partitions[0].ErrorCode = int16(kafka.OffsetMetadataTooLarge)
		}
	})
	c := r.consumer(consumer.Config{Dialer: tap.dialer()})
	m := r.fetch(c, 3)
	r.must(c.Commit(r.ctx, m[0], m[2]))
	r.must(c.Close())
	if got := offsets(r.fetch(r.consumer(consumer.Config{}), 2)); !slices.Equal(got, []int64{1, 2}) {
		t.Errorf("the next member got offsets %v, want 1 and 2", got)
	}
}

func TestLoadingCoordinatorIsNotTakenForNoOffset(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(keys(5, 1)...)
	r.setOffset(3, "")
	var answers atomic.Int64
	tap := editing(func(resp *kmsg.OffsetFetchResponse) {
		p := &resp.Topics[0].Partitions[0]
		switch answers.Add(1) {
		case 1:
			resp.ErrorCode, p.Offset = int16(kafka.GroupLoadInProgress), -1
		case 2:
			p.ErrorCode, p.Offset = int16(kafka.UnstableOffsetCommit), -1
		case 3:
			resp.Topics = nil
		}
	})
	if m := r.fetch(r.consumer(consumer.Config{Dialer: tap.dialer()}), 1)[0]; m.Offset != 3 || answers.Load() != 4 {
		t.Errorf("started at offset %d after %d answers, want 3 after 4", m.Offset, answers.Load())
	}
}

func TestMisuseIsReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a")
	byHand, other := r.consumer(consumer.Config{}), r.consumer(consumer.Config{GroupID: "other"})
	m := r.fetch(byHand, 1)[0]
	handled := make(chan *consumer.Message, 1)
	h := consumer.HandlerFunc(func(_ context.Context, m *consumer.Message) error {
		handled <- m
		return nil
	})
	r.run(other, h)
	inRun := receive(r, handled, "the handler")
	_, fetchErr := other.Fetch(r.ctx)
	for what, err := range map[string]error{
		"Run after Fetch":             byHand.Run(r.ctx, h),
		"Fetch after Run":             fetchErr,
		"a second Run":                other.Run(r.ctx, h),
		"a nil handler":               r.consumer(consumer.Config{}).Run(r.ctx, consumer.HandlerFunc(nil)),
		"Commit under Run":            other.Commit(r.ctx, inRun),
		"Commit of nil":               byHand.Commit(r.ctx, nil),
		"Commit of another's message": byHand.Commit(r.ctx, inRun),
		"Commit of a made-up message": byHand.Commit(r.ctx, consumer.NewMessage(m.Message, "0", 1)),
	} {
		if err == nil {
			t.Errorf("%s was accepted", what)
		}
	}

	blocked := make(chan error)
	go func() {
		_, err := byHand.Fetch(r.ctx)
		blocked <- err
	}()
	r.must(byHand.Close())
	for _, err := range []error{receive(r, blocked, "Fetch"), byHand.Commit(r.ctx, m), byHand.Run(r.ctx, h)} {
		if !errors.Is(err, consumer.ErrClosed) {
			t.Errorf("after Close: %v, want ErrClosed", err)
		}
	}
	r.wantCommitted(0)
}
