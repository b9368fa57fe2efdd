package outbox

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/record"
)

const storedForm = "\x0e\x01\x02v\x04\x02a\x01\x00\x00"

func repack(m *kafka.Message) []byte {
	return appendPacked(nil, &record.Record{Timestamp: m.Time.UnixMilli(), Key: m.Key, Value: m.Value, Headers: m.Headers})
}

func TestMessageKeepsItsStoredForm(t *testing.T) {
	want := kafka.Message{Time: time.UnixMilli(7), Value: []byte("v"), Headers: []kafka.Header{{Key: "a"}, {Value: []byte{}}}}
	if got := string(repack(&want)); got != storedForm {
		t.Errorf("packed as %q, want %q", got, storedForm)
	}
	got := kafka.Message{Key: []byte("old"), Headers: []kafka.Header{{Key: "old"}}}
	if err := unpack([]byte(storedForm), &got); err != nil || !cmp.Equal(want, got) {
		t.Errorf("unpacked with error %v and difference %s", err, cmp.Diff(want, got))
	}
	for n := range len(storedForm) + 2 {
		if err := unpack([]byte(storedForm + "\x00")[:n], &got); errors.Is(err, errCorrupt) == (n == len(storedForm)) {
			t.Errorf("%d bytes gave %v", n, err)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add([]byte(storedForm))
	f.Fuzz(func(t *testing.T, packed []byte) {
		var first, second kafka.Message
		if unpack(packed, &first) != nil {
			return
		}
		if err := unpack(repack(&first), &second); err != nil || !cmp.Equal(first, second) {
			t.Errorf("packed again it gives error %v and difference %s", err, cmp.Diff(first, second))
		}
	})
}
