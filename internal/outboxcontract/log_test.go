package outboxcontract

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/producer"
)

func TestFirstCopiesHidesNoFault(t *testing.T) {
	with := func(id, value string) kafka.Message { return producer.WithID(Message("k", value), id) }
	one, two := with("a", "1"), with("b", "2")
	for name, c := range map[string]struct {
		log   []kafka.Message
		sound bool
	}{
		"a late copy":            {[]kafka.Message{one, two, one}, true},
		"a loss":                 {[]kafka.Message{two}, false},
		"the wrong order":        {[]kafka.Message{two, one, two}, false},
		"a copy with a new id":   {[]kafka.Message{one, two, with("c", "2")}, false},
		"one id for two changes": {[]kafka.Message{one, two, with("b", "3")}, false},
		"no id":                  {[]kafka.Message{one, Message("k", "2")}, false},
	} {
		history, _, err := firstCopies(c.log)
		if sound := err == nil && cmp.Equal(history, History{"k": {"1", "2"}}); sound != c.sound {
			t.Errorf("%s: got %v, %v", name, history, err)
		}
	}
}
