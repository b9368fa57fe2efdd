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

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer"
)

// deeds follows the callbacks of a group's members.
type deeds struct {
	mu     sync.Mutex
	owners map[int]string
	events []string
	faults []error
}

func (d *deeds) watch(name string, config consumer.Config) consumer.Config {
	note := func(event, from, to string) func([]consumer.Partition) {
		return func(partitions []consumer.Partition) {
			d.mu.Lock()
			defer d.mu.Unlock()
			if d.owners == nil {
				d.owners = map[int]string{}
			}
			d.events = append(d.events, fmt.Sprint(name, " ", event, " ", len(partitions)))
			for _, p := range partitions {
				if d.owners[p.Number] != from {
					d.faults = append(d.faults, fmt.Errorf("%s: partition %d was %s while %q had it", name, p.Number, event, d.owners[p.Number]))
				}
				d.owners[p.Number] = to
			}
		}
	}
	config.OnAssigned, config.OnRevoked, config.OnLost = note("assigned", "", name), note("revoked", name, ""), note("lost", name, "")
	return config
}

// layout names the owner of each partition, or "-".
func (d *deeds) layout(partitions int) (owners string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for p := range partitions {
		owners += (d.owners[p] + "-")[:1]
	}
	return owners
}

func (d *deeds) history(r *rig) []string {
	r.t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	r.must(errors.Join(d.faults...))
	return slices.Clone(d.events)
}

func TestThreeMembersDivideEightPartitions(t *testing.T) {
	t.Parallel()
	for strategy, want := range map[consumer.Strategy]string{
		consumer.RangeStrategy: "aaabbbcc", consumer.RoundRobin: "abcabcab", consumer.Sticky: "", consumer.CooperativeSticky: "",
	} {
		t.Run(string(strategy), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 8)
			var l ledger
			var d deeds
			for _, name := range []string{"c", "a", "b"} {
				r.send(keys(200, 100)...)
				r.run(r.consumer(d.watch(name, consumer.Config{SessionTimeout: lively, InstanceID: name, Strategies: []consumer.Strategy{strategy}})), l.handler())
			}
			r.until("the partitions are divided", func() bool {
				layout, shares := d.layout(8), map[rune]int{}
				for _, owner := range layout {
					shares[owner]++
				}
				return layout == want || want == "" && shares['a']*shares['b']*shares['c'] == 3*3*2 && shares['-'] == 0
			})
			r.send(keys(200, 100)...)
			r.awaitNoLag()
			r.wantEachOnce(&l)
			d.history(r)
		})
	}
}

func TestCooperativeRebalanceStopsOnlyWhatMoves(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	r.send(keys(20, 20)...)
	var l ledger
	var d deeds
	release := make(chan struct{})
	var held atomic.Int64
	a := r.consumer(d.watch("a", consumer.Config{SessionTimeout: lively}))
	r.run(a, consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		if m.Offset == 0 && held.Add(1) > 0 {
			if err := hold(ctx, release); err != nil {
				return err
			}
		}
		return l.apply(ctx, m)
	}))
	r.until("a is at work on both partitions", func() bool { return held.Load() == 2 })
	r.run(r.consumer(d.watch("b", consumer.Config{SessionTimeout: lively})), l.handler())
	r.awaitLog(1, joined, "partitions=[]")
	before := l.len()
	for i := range 20 {
		r.send(fmt.Sprint("new", i))
	}
	r.until("the partition that stays flows while the other drains", func() bool { return l.len() > before })
	if layout := d.layout(2); layout != "aa" {
		t.Errorf("the owners are %q while a is at work", layout)
	}
	close(release)
	r.until("b has a partition", func() bool { return d.layout(2) == "ab" || d.layout(2) == "ba" })
	r.awaitNoLag()
	r.wantEachOnce(&l)
	if got, want := d.history(r), []string{"a assigned 2", "a revoked 1", "b assigned 1"}; !slices.Equal(got, want) {
		t.Errorf("the callbacks were %q, want %q", got, want)
	}
	r.must(a.Close())
	r.until("b has both", func() bool { return d.layout(2) == "bb" })
	if got := d.history(r)[3]; got != "a revoked 1" {
		t.Errorf("Close gave %q", got)
	}
}

func TestFallingBackToAnEagerStrategyWaitsForWorkInProgress(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	r.send(keys(20, 20)...)
	var l ledger
	var d deeds
	release, started := make(chan struct{}), make(chan struct{}, 20)
	r.run(r.consumer(d.watch("a", consumer.Config{SessionTimeout: lively})), consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		started <- struct{}{}
		return errors.Join(hold(ctx, release), l.apply(ctx, m))
	}))
	for range 20 {
		receive(r, started, "the handler")
	}
	r.run(r.consumer(d.watch("b", consumer.Config{SessionTimeout: lively, Strategies: []consumer.Strategy{consumer.RangeStrategy}})), l.handler())
	r.awaitLog(2, joined, "strategy=range partitions=[]")
	close(release)
	r.until("each has a partition", func() bool { return d.layout(2) == "ab" || d.layout(2) == "ba" })
	r.awaitNoLag()
	r.wantEachOnce(&l)
	d.history(r)
}

func TestExpelledMemberHearsThatItsPartitionsAreLost(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	var expel atomic.Bool
	tap := editing(func(resp *kmsg.HeartbeatResponse) {
		if expel.Swap(false) {
			resp.ErrorCode = int16(kafka.IllegalGeneration)
		}
	})
	var d deeds
	r.run(r.consumer(d.watch("a", consumer.Config{Dialer: tap.dialer(), SessionTimeout: lively})), new(ledger).handler())
	r.until("a has both", func() bool { return d.layout(2) == "aa" })
	expel.Store(true)
	r.until("a has them again", func() bool { return len(d.history(r)) == 3 })
	if got, want := d.history(r), []string{"a assigned 2", "a lost 2", "a assigned 2"}; !slices.Equal(got, want) {
		t.Errorf("the callbacks were %q, want %q", got, want)
	}
}

func TestCallbackThatPanicsStopsTheConsumerBeforeAnyMessage(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a")
	var l ledger
	err := r.run(r.consumer(consumer.Config{OnAssigned: func([]consumer.Partition) { panic("no cache") }}), l.handler()).result()
	if err == nil || l.len() > 0 {
		t.Errorf("Run returned %v after %d effects", err, l.len())
	}
}

func TestStaticMemberComesBackWithoutARebalanceAndFencesItsTwin(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	var l ledger
	var d deeds
	var tap tap
	r.run(r.consumer(d.watch("a", consumer.Config{InstanceID: "a", Dialer: tap.dialer()})), l.handler())
	b := r.consumer(d.watch("b", consumer.Config{InstanceID: "b"}))
	r.run(b, l.handler())
	shared := func() bool { return d.layout(2) == "ab" || d.layout(2) == "ba" }
	r.until("each has a partition", shared)
	joins := tap.count(kmsg.JoinGroup)

	r.must(b.Close())
	again := r.run(r.consumer(d.watch("b", consumer.Config{InstanceID: "b"})), l.handler())
	r.until("b is back", shared)
	r.send(keys(20, 20)...)
	r.awaitNoLag()
	r.wantEachOnce(&l)

	r.run(r.consumer(consumer.Config{InstanceID: "b"}), l.handler())
	if err := again.result(); !errors.Is(err, kafka.FencedInstanceID) {
		t.Errorf("the replaced member's Run returned %v", err)
	}
	if n := tap.count(kmsg.JoinGroup) - joins; n > 0 {
		t.Errorf("the other member joined %d more times", n)
	}
}

func TestMemberThatMissesARebalanceStartsNothingMore(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "a")
	var tap tap
	// The coordinator gives up on a rebalance long before it would on the session.
	config := consumer.Config{SessionTimeout: time.Minute, DrainTimeout: time.Millisecond}
	next := r.consumer(config)
	config.Dialer = tap.dialer()
	cutOff := r.consumer(config)
	r.fetch(cutOff, 1)
	tap.sever()
	r.fetch(next, 2)
	ctx, cancel := context.WithTimeout(r.ctx, 100*time.Millisecond)
	defer cancel()
	if m, err := cutOff.Fetch(ctx); err == nil {
		t.Errorf("the old owner started offset %d after the new one", m.Offset)
	}
}
