package consumer_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/wire/wiretest"
)

// scan returns the offsets found, and how many of them were committed.
func (r *rig) scan(span consumer.Range, each func()) (offsets []int64, committed int, err error) {
	for m, err := range consumer.Scan(r.ctx, consumer.Config{Brokers: r.Addrs(), GroupID: group}, span) {
		if err != nil {
			return offsets, committed, err
		}
		if offsets = append(offsets, m.Offset); m.Committed {
			committed++
		}
		each()
	}
	return offsets, committed, nil
}

func TestScanReadsMorePartitionsThanItFetchesAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, 40)
	r.send(keys(1000, 1000)...)
	var l ledger
	for m, err := range consumer.Scan(r.ctx, consumer.Config{Brokers: r.Addrs(), GroupID: group}, consumer.Range{Topic: topic}) {
		r.must(err)
		r.must(l.apply(r.ctx, m.Message))
	}
	r.wantEachOnce(&l)
}

func TestScanReadsFromItsStartToTheEndThatItFound(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	noon := time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC)
	for i := range 4 {
		r.must(r.producer.SendAsync(r.ctx, kafka.Message{Topic: topic, Time: noon.Add(time.Duration(i) * time.Hour)}, nil))
	}
	r.must(r.producer.Flush(r.ctx))
	r.setOffset(3, "")
	for _, c := range []struct {
		span consumer.Range
		want []int64
	}{
		{consumer.Range{Since: noon.Add(time.Minute)}, []int64{1, 2, 3}},
		{consumer.Range{Since: noon.AddDate(1, 0, 0)}, nil},
		{consumer.Range{Since: noon, Offsets: map[int]int64{0: 2}}, []int64{2, 3}},
	} {
		c.span.Topic = topic
		got, committed, err := r.scan(c.span, func() {})
		if err != nil || !slices.Equal(got, c.want) || committed != max(len(c.want)-1, 0) {
			t.Errorf("%+v: offsets %v, %d committed, %v", c.span, got, committed, err)
		}
	}
	if got, _, err := r.scan(consumer.Range{Topic: topic}, func() { r.send("later") }); err != nil || len(got) != 4 {
		t.Errorf("while the topic grew: offsets %v, %v", got, err)
	}
	r.wantCommitted(3)
}

func TestScanNeedsNoGroup(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "b")
	r.setOffset(2, "")
	var relay wiretest.Relay
	relay.Always(kmsg.FindCoordinator, func(_ kmsg.Request, forward func() kmsg.Response) kmsg.Response {
		t.Error("it looks for a group's coordinator")
		return forward()
	})
	var committed []bool
	for m, err := range consumer.Scan(r.ctx, consumer.Config{Brokers: r.Addrs(), Dialer: relay.Dialer()}, consumer.Range{Topic: topic}) {
		r.must(err)
		committed = append(committed, m.Committed)
	}
	if !slices.Equal(committed, []bool{false, false}) {
		t.Errorf("Committed is %v", committed)
	}
}

func TestScanOutlastsAFailover(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3)
	r.send(keys(300, 30)...)
	last, err := r.Leader(r.ctx, topic, 2)
	r.must(err)
	if got, _, err := r.scan(consumer.Range{Topic: topic}, func() { r.Kill(last) }); err != nil || len(got) != 300 {
		t.Errorf("%d messages, %v", len(got), err)
	}
}

func TestScanNamesWhatIsWrongWithItsRange(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	if _, _, err := r.scan(consumer.Range{Topic: "misspelt"}, nil); !errors.Is(err, kafka.UnknownTopicOrPartition) {
		t.Error(err)
	}
	for want, offsets := range map[string]map[int]int64{"names partition 1": {1: 0}, "ends at 0": {0: 1}} {
		if _, _, err := r.scan(consumer.Range{Topic: topic, Offsets: offsets}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
