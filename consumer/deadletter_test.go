package consumer_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/header"
)

const deadTopic = "orders.dead"

func (r *rig) sendTo(topic string, values ...string) {
	r.t.Helper()
	for _, value := range values {
		r.must(r.producer.Send(r.ctx, kafka.Message{Topic: topic, Value: []byte(value)}))
	}
}

func (r *rig) contents(topic string) (messages []*consumer.Message) {
	r.t.Helper()
	for m, err := range consumer.Scan(r.ctx, consumer.Config{Brokers: r.Addrs(), GroupID: group}, consumer.Range{Topic: topic}) {
		r.must(err)
		messages = append(messages, m.Message)
	}
	return messages
}

func TestDeadLetterKeepsBytesOriginReasonAndIdentity(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	for _, name := range []string{deadTopic, "twice.dead", "forwarded"} {
		r.must(r.CreateTopic(r.ctx, name, 1))
	}
	r.sendTo(topic, `{"Cents": 5}`)
	sent := kafka.Message{
		Topic: topic, Key: []byte("k"), Value: []byte(`{"Cents": "five"}`), Time: time.UnixMilli(1_700_000_000_000),
		Headers: []kafka.Header{{Key: "trace", Value: []byte{0, 255}}},
	}
	r.must(r.producer.Send(r.ctx, sent))
	r.sendTo(topic, "null", "", `{"Cents": 7}`)
	r.sent = 5
	total := 0
	bill := consumer.JSON(func(_ context.Context, _ *consumer.Message, order struct{ Cents int }) error {
		total += order.Cents
		return nil
	})
	config := consumer.Config{DeadLetterTopic: deadTopic, MessageID: consumer.ByPosition, Ordering: consumer.OrderByPartition}
	began := time.Now().Truncate(time.Millisecond)
	run := r.run(r.consumer(config), bill)
	r.awaitNoLag()
	run.stop()
	letters := r.contents(deadTopic)
	if total != 12 || len(letters) != 3 {
		t.Fatalf("a total of %d and %d dead letters", total, len(letters))
	}
	got := letters[0]
	if string(got.Key) != "k" || !slices.Equal(got.Value, sent.Value) {
		t.Errorf("the dead letter is %+v", got.Message)
	}
	if got.Time.Before(began) {
		t.Errorf("the dead letter's time is %v, so retention would remove it early", got.Time)
	}
	for key, want := range map[string]string{
		"trace": "\x00\xff", header.DeadTopic: topic, header.DeadPartition: "0", header.DeadOffset: "1", header.DeadGroup: group, header.DeadReason: "decode JSON",
		header.DeadTime: "1700000000000",
	} {
		if value, _ := header.Last(got.Headers, key); !strings.HasPrefix(string(value), want) {
			t.Errorf("header %s is %q, want %q", key, value, want)
		}
	}

	id := r.fetch(r.consumer(consumer.Config{GroupID: "ids", MessageID: consumer.ByPosition}), 2)[1].ID()
	config.GroupID, config.Topics, config.DeadLetterTopic = "second", []string{deadTopic}, "twice.dead"
	r.run(r.consumer(config), bill)
	r.until("they die again", func() bool { return len(r.contents("twice.dead")) == 3 })
	for _, m := range []*consumer.Message{got, r.contents("twice.dead")[0]} {
		if m.ID() != id || m.FirstTopic() != topic || len(m.Headers) != len(got.Headers) {
			t.Errorf("in %s it is %q of %s with %d headers, want %q", m.Topic, m.ID(), m.FirstTopic(), len(m.Headers), id)
		}
	}
	r.must(r.producer.Send(r.ctx, kafka.Message{Topic: "forwarded", Headers: got.Headers}))
	if m := r.contents("forwarded")[0]; m.ID() != "" || m.FirstTopic() != "forwarded" {
		t.Errorf("a user's copy is %q of %s", m.ID(), m.FirstTopic())
	}
}

func TestOffsetStaysUntilTheDeadLetterIsStored(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send("a", "a")
	var l ledger
	r.run(r.consumer(consumer.Config{DeadLetterTopic: deadTopic, MaxAttempts: 2, MaxProcessingTime: time.Second}), consumer.HandlerFunc(func(ctx context.Context, m *consumer.Message) error {
		if m.Offset == 0 {
			return errDeclined
		}
		return l.apply(ctx, m)
	}))
	r.awaitLog(1, "could not be parked yet", "DeadLetterTopic")
	if r.wantCommitted(0); l.len() > 0 {
		t.Error("the next message of the key went ahead")
	}
	r.must(r.CreateTopic(r.ctx, deadTopic, 1))
	r.awaitNoLag()
	if letters := r.contents(deadTopic); len(letters) == 0 || letters[0].ID() != "0" || l.len() != 1 {
		t.Errorf("%d effects and %d dead letters", l.len(), len(letters))
	}
}
