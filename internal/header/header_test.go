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

func TestCopyCarriesTheFirstIdentityToItsOwnTopicOnly(t *testing.T) {
	original := kafka.Message{Topic: "a", Headers: []kafka.Header{{Key: header.ID}, {Key: header.FirstID, Value: []byte("stale")}}}
	once := header.Copy(&original, "", "b")
	if _, found := header.Last(once.Headers, header.ID); found || len(original.Headers) != 2 {
		t.Errorf("the copy has headers %v, and the original %v", once.Headers, original.Headers)
	}
	if topic, id, isCopy := header.First(&once); !isCopy || string(topic) != "a" || id != nil {
		t.Errorf("the copy is %q of %q", id, topic)
	}
	twice := header.Copy(&once, "7", "c")
	if topic, id, isCopy := header.First(&twice); !isCopy || string(topic) != "a" || string(id) != "7" {
		t.Errorf("the second copy is %q of %q", id, topic)
	}
	twice.Topic = "forwarded"
	if topic, _, isCopy := header.First(&twice); isCopy {
		t.Errorf("a forwarded message passes for one of %q", topic)
	}
}
