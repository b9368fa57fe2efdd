package peer

import (
	"bufio"
	"bytes"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/record"
)

// FuzzBatches checks that the portions are the bytes that were announced, cut only where they may be.
func FuzzBatches(f *testing.F) {
	var sound []byte
	for _, size := range []int{1, feedBuffer - 200, 300, 2 * feedBuffer, 1} {
		var b record.Builder
		b.Add(&record.Record{Value: make([]byte, size)})
		sound = append(sound, b.Finish(record.NoStamp())...)
	}
	f.Add([]byte{}, 0)
	f.Add([]byte("no batch"), 1)
	f.Fuzz(func(t *testing.T, prefix []byte, short int) {
		sent := append(bytes.Clone(prefix), sound...)
		size := len(sent) - min(max(short, 0), len(sent))
		socket, _ := net.Pipe()
		feed := Feed{socket: socket, in: bufio.NewReaderSize(bytes.NewReader(sent), feedBuffer)}
		var got []byte
		start := 0
		err := feed.Batches(&kmsg.FetchResponseTopicPartition{RecordBatches: Announce(size)}, func(p Portion) {
			if p.At == 0 {
				start = len(got)
			}
			if p.At != len(got)-start || p.Whole && len(wholeBatches(p.Bytes)) != len(p.Bytes) || len(p.Bytes) == 0 {
				t.Fatalf("after %d bytes, %d at %d", len(got), len(p.Bytes), p.At)
			}
			got = append(got, p.Bytes...)
		})
		if !bytes.HasPrefix(sent[:size], got) || (err == nil) != (len(got) == size) || len(prefix) == 0 && short <= 0 && err != nil {
			t.Fatalf("%d bytes of %d, and %v", len(got), size, err)
		}
	})
}
