// Package header names the record headers that Onceward reads and writes.
package header

import "github.com/segmentio/kafka-go"

// ID is the header that carries a message's identity.
const ID = "idempotency-key"

// Last returns the value of the last header called key, which is the one that
// Kafka's clients take when there are several.
func Last(headers []kafka.Header, key string) (value []byte, found bool) {
	for i := len(headers) - 1; i >= 0; i-- {
		if headers[i].Key == key {
			return headers[i].Value, true
		}
	}
	return nil, false
}
