// Package header names the record headers that Onceward reads and writes.
package header

import (
	"slices"

	"github.com/segmentio/kafka-go"
)

// ID is the header that carries a message's identity.
const ID = "idempotency-key"

// Last returns the value of the last header called key, which is the one that
// Kafka's clients take when there are several.
func Last(headers []kafka.Header, key string) (value []byte, found bool) {
	for _, h := range slices.Backward(headers) {
		if h.Key == key {
			return h.Value, true
		}
	}
	return nil, false
}
