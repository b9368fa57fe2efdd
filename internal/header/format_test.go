package header

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"
)

func TestCopyKeepsItsStoredForm(t *testing.T) {
	place := Place{Topic: "orders", TopicID: [16]byte{0xab, 15: 1}, Partition: 3, Epoch: 4, Offset: 70}
	stored := kafka.Message{Topic: "wider", Headers: []kafka.Header{
		{Key: "idempotency-key", Value: []byte("order-7")},
		{Key: "onceward-first-topic", Value: []byte("orders")},
		{Key: "onceward-copied-to", Value: []byte("wider")},
		{Key: "onceward-first-place", Value: []byte("1/orders/ab000000000000000000000000000001/3/4/70")},
		{Key: "onceward-first-id", Value: []byte("7")},
	}}

	original := kafka.Message{Topic: "orders", Headers: []kafka.Header{{Key: ID, Value: []byte("order-7")}}}
	if diff := cmp.Diff(stored, Copy(&original, "7", "wider", place.Header())); diff != "" {
		t.Error(diff)
	}
	topic, id, _ := First(&stored)
	if got, _ := FirstPlaceOf(&stored); string(topic) != "orders" || string(id) != "7" || got != place {
		t.Errorf("read as %q of %q, from %+v", id, topic, got)
	}
}
