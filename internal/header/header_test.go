package header_test

import (
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/header"
)

func TestLastTakesTheLastExactMatch(t *testing.T) {
	headers := []kafka.Header{{Key: "a", Value: []byte("1")}, {Key: "null"}, {Key: "a", Value: []byte("2")}, {Key: "A", Value: []byte("3")}}
	for _, tc := range []struct {
		key, value string
		found      bool
	}{{"a", "2", true}, {"null", "", true}, {"b", "", false}} {
		if value, found := header.Last(headers, tc.key); string(value) != tc.value || found != tc.found {
			t.Errorf("Last(%q) = %q, %v", tc.key, value, found)
		}
	}
}
