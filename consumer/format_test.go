package consumer

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"
)

// Stores keep these ids, so in another form every message would take effect again.
func TestIDByPositionKeepsItsStoredForm(t *testing.T) {
	m := &Message{Message: kafka.Message{Partition: 3, Offset: 70}, origin: &origin{topicID: [16]byte{0xab, 15: 1}, epoch: 4}}
	if id, err := ByPosition(m); err != nil || id != "ab000000000000000000000000000001/3/4/70" {
		t.Errorf("got %q, %v", id, err)
	}
}

func TestDeadLetterKeepsItsStoredForm(t *testing.T) {
	m := NewMessage(kafka.Message{Topic: "orders", Partition: 3, Offset: 70, Time: time.UnixMilli(1234)}, "order-7", 1)
	m.origin = &origin{topicID: [16]byte{0xab, 15: 1}, epoch: 4}
	got := map[string]string{}
	for _, h := range (&deadLetters{topic: "orders.dead", group: "billing"}).letter(m, errors.New("declined")).Headers {
		got[h.Key] = string(h.Value)
	}
	if diff := cmp.Diff(map[string]string{
		"onceward-first-topic":    "orders",
		"onceward-first-id":       "order-7",
		"onceward-copied-to":      "orders.dead",
		"onceward-dead-topic":     "orders",
		"onceward-dead-partition": "3",
		"onceward-dead-offset":    "70",
		"onceward-dead-group":     "billing",
		"onceward-dead-reason":    "declined",
		"onceward-dead-time":      "1234",
		"onceward-dead-place":     "1/orders/ab000000000000000000000000000001/3/4/70",
	}, got); diff != "" {
		t.Error(diff)
	}
}
