package fetch

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/record"
)

// batchAt returns a batch of two records.
func batchAt(offset int64) []byte {
	var b record.Builder
	b.Add(&record.Record{Value: []byte("x")})
	b.Add(&record.Record{Value: []byte("y")})
	batch := b.Finish(record.NoStamp())
	batch.Place(offset, 0)
	return batch
}

func TestReadChunk(t *testing.T) {
	damaged := batchAt(12)
	damaged[len(damaged)-2] ^= 1
	for name, c := range map[string]struct {
		batches [][]byte
		from    int64
		want    []int64
		err     error
	}{
		"nothing":                       {nil, 10, nil, nil},
		"holes":                         {[][]byte{batchAt(12), batchAt(20)}, 10, []int64{12, 20}, nil},
		"from inside a batch":           {[][]byte{batchAt(8), batchAt(10)}, 11, []int64{10}, nil},
		"cut at the byte limit":         {[][]byte{batchAt(10), batchAt(12)[:30]}, 10, []int64{10}, nil},
		"good batches before a bad one": {[][]byte{batchAt(10), damaged, batchAt(14)}, 10, []int64{10}, nil},
		"a bad one first":               {[][]byte{damaged, batchAt(14)}, 12, nil, record.ErrCorrupt},
		"overlapping":                   {[][]byte{batchAt(10), batchAt(11)}, 10, nil, record.ErrCorrupt},
		"going back":                    {[][]byte{batchAt(20), batchAt(12)}, 10, nil, record.ErrCorrupt},
	} {
		raw := slices.Concat(c.batches...)
		chunk, err := readChunk(&kmsg.FetchResponseTopicPartition{RecordBatches: raw}, c.from, len(raw))
		var got []int64
		for _, batch := range chunk.Batches {
			got = append(got, batch.BaseOffset())
		}
		if !slices.Equal(got, c.want) || !errors.Is(err, c.err) {
			t.Errorf("%s: got %v, %v; want %v, %v", name, got, err, c.want, c.err)
		}
	}
}

func TestSmallChunkDoesNotPinALargeResponse(t *testing.T) {
	raw := batchAt(0)
	chunk, err := readChunk(&kmsg.FetchResponseTopicPartition{RecordBatches: raw}, 0, 1<<20)
	if err != nil || &chunk.Batches[0][0] == &raw[0] {
		t.Errorf("the chunk shares the response's memory, or failed: %v", err)
	}
}
