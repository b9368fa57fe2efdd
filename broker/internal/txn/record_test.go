package txn

import (
	"bytes"
	"testing"
	"time"
)

func FuzzState(f *testing.F) {
	s := fresh(1, time.Minute, start)
	for _, do := range []string{"add", "commit", "init"} {
		s, _ = s.take(step{do: do, epoch: s.Producer.Epoch})
		value, _ := encode(&s)
		f.Add(value)
	}
	f.Add([]byte("\x01{\"Partitions\":[{\"Index\":-1}]}"))
	f.Fuzz(func(t *testing.T, value []byte) {
		s, err := decode(value)
		if err != nil || s == nil {
			return
		}
		for _, p := range s.Partitions {
			if p.Index < 0 {
				t.Fatalf("accepted partition %d", p.Index)
			}
		}
		if d := s.describe("id"); !KnownState(d.State) {
			t.Fatalf("%+v", d)
		}
		first, err := encode(s)
		if err != nil { // as for a time zone that can be read and not written
			return
		}
		again, err := decode(first)
		if second, _ := encode(again); err != nil || !bytes.Equal(first, second) {
			t.Fatalf("%s came back as %s, %v", first, second, err)
		}
	})
}
