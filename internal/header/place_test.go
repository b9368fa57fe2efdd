package header

import (
	"testing"

	"github.com/segmentio/kafka-go"
)

func TestPlaceHoldsOnlyInOurCopies(t *testing.T) {
	want := Place{Topic: "orders", TopicID: [16]byte{1, 15: 2}, Partition: 3, Epoch: -1, Offset: 1 << 40}
	copied := Copy(&kafka.Message{Topic: "orders"}, "", "wider", want.Header())
	letter := Copy(&copied, "", "dead")
	for _, m := range []kafka.Message{copied, letter} {
		if got, found := FirstPlaceOf(&m); !found || got != want {
			t.Errorf("in %s: got %+v, want %+v", m.Topic, got, want)
		}
	}
	forwarded := copied
	forwarded.Topic = "invoices"
	for _, m := range []kafka.Message{forwarded, Copy(&forwarded, "", "dead")} {
		if got, found := FirstPlaceOf(&m); found {
			t.Errorf("in %s a forwarded message has inherited %+v", m.Topic, got)
		}
	}
}

func FuzzFirstPlace(f *testing.F) {
	f.Add(Place{Topic: "orders", Offset: 7}.Header().Value)
	f.Add([]byte("1/a/zz/1/2/3/4"))
	f.Fuzz(func(t *testing.T, value []byte) {
		m := Copy(&kafka.Message{Topic: "a"}, "", "b", kafka.Header{Key: FirstPlace, Value: value})
		place, _ := FirstPlaceOf(&m)
		m = Copy(&m, "", "c", place.Header())
		if again, found := FirstPlaceOf(&m); !found || again != place {
			t.Errorf("%q read as %+v, and then as %+v", value, place, again)
		}
	})
}
