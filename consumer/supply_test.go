package consumer_test

import (
	"context"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/producer"
)

func TestBacklogIsDecodedOnlyAsItIsFetched(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(keys(3000, 10)...)
	var decoded atomic.Int64
	c := r.consumer(consumer.Config{MessageID: func(*consumer.Message) (string, error) { return strconv.Itoa(int(decoded.Add(1))), nil }})
	for n := 1; n <= r.sent; n++ {
		if m := r.fetch(c, 1)[0]; m.ID() != strconv.Itoa(n) || int(decoded.Load()) > n+500 {
			t.Fatalf("message %d has id %q, and %d are decoded", n, m.ID(), decoded.Load())
		}
	}
}

func TestFirstRunsOfABacklogAreFullOrEvenlySpread(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(keys(1000, 1000)...)
	for name, c := range map[string]struct {
		pace consumer.Pace
		want []int
	}{
		"full":       {consumer.Pace{MaxRun: 600, Workers: 4}, []int{400, 600}},
		"spread":     {consumer.Pace{MaxRun: 2000, MinRun: 10, Workers: 4}, []int{250, 250, 250, 250}},
		"not thinly": {consumer.Pace{MaxRun: 2000, MinRun: 400, Workers: 4}, []int{200, 400, 400}},
	} {
		sizes, release := make(chan int, r.sent), make(chan struct{})
		run := r.run(r.consumer(consumer.Config{GroupID: name}), scripted{pace: c.pace, handle: func(_ context.Context, run []*consumer.Message) []error {
			sizes <- len(run)
			_ = hold(r.ctx, release)
			return nil
		}})
		var got []int
		for range c.want {
			got = append(got, receive(r, sizes, "a run"))
		}
		close(release)
		run.stop()
		if slices.Sort(got); !slices.Equal(got, c.want) {
			t.Errorf("%s: the runs had %v messages, want %v", name, got, c.want)
		}
	}
}

func TestStuckPartitionsThatHoldAllTheMemoryKeepNoOtherOut(t *testing.T) {
	t.Parallel()
	const stuck, size = 80, 900_000
	r := newRig(t, stuck+1)
	p, err := producer.New(producer.Config{Brokers: r.Addrs(), Compression: kafka.Snappy, Balancer: kafka.BalancerFunc(func(m kafka.Message, _ ...int) int {
		return int(m.Key[0])
	})})
	r.must(err)
	defer func() { r.must(p.Close()) }()
	value := make([]byte, size)
	for number := range stuck {
		r.must(p.SendAsync(r.ctx, kafka.Message{Topic: topic, Key: []byte{byte(number)}, Value: value}, nil))
	}
	for _, how := range []string{"paused", "failing"} {
		c := r.consumer(consumer.Config{GroupID: how, Workers: 1})
		if how == "paused" {
			c.PauseAll()
			c.Resume(consumer.Partition{Topic: topic, Number: stuck})
		}
		handled := make(chan struct{}, 1)
		r.run(c, consumer.HandlerFunc(func(_ context.Context, m *consumer.Message) error {
			if m.Partition != stuck {
				return failSlowly()
			}
			if string(m.Value) == how {
				handled <- struct{}{}
			}
			return nil
		}))
		r.until("each "+how+" partition holds its message", func() bool {
			return len(slices.DeleteFunc(c.Health().Partitions, func(p consumer.PartitionHealth) bool { return p.Partition.Number == stuck || p.Window == 0 })) == stuck
		})
		for range 2 { // a request in flight may bring the first
			r.must(p.Send(r.ctx, kafka.Message{Topic: topic, Key: []byte{stuck}, Value: []byte(how)}))
			receive(r, handled, "a message beside the "+how+" partitions")
		}
		r.must(c.Close())
	}
}

func TestMessageIDThatEndsItsGoroutineStopsTheConsumer(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(keys(300, 300)...)
	for _, offset := range []int64{0, 299} { // decoded on arrival, and by a worker
		c := r.consumer(consumer.Config{GroupID: strconv.Itoa(int(offset)), MessageID: func(m *consumer.Message) (string, error) {
			if m.Offset == offset {
				runtime.Goexit()
			}
			return "", nil
		}})
		if err := r.run(c, new(ledger).handler()).result(); err == nil || !strings.Contains(err.Error(), "Goexit") {
			t.Errorf("offset %d: Run returned %v", offset, err)
		}
	}
}
