package fetch

import (
	"encoding/binary"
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
		chunk, err := readChunk(&kmsg.FetchResponseTopicPartition{RecordBatches: raw}, Position{Offset: c.from})
		var got []int64
		for _, batch := range chunk.Batches {
			got = append(got, batch.BaseOffset())
		}
		if !slices.Equal(got, c.want) || !errors.Is(err, c.err) {
			t.Errorf("%s: got %v, %v; want %v, %v", name, got, err, c.want, c.err)
		}
	}
}

func TestChunkOutlivesItsResponse(t *testing.T) {
	raw := batchAt(0)
	chunk, err := readChunk(&kmsg.FetchResponseTopicPartition{RecordBatches: raw}, Position{})
	if err != nil || &chunk.Batches[0][0] == &raw[0] {
		t.Errorf("the chunk shares the response's memory, or failed: %v", err)
	}
}

func TestOnlyCommittedMessagesAreKept(t *testing.T) {
	const atAttributes, data, marker = 21, 0x10, 0x30
	of := func(producer int64, attributes uint16, offset int64) []byte {
		batch := record.Batch(batchAt(offset))
		binary.BigEndian.PutUint16(batch[atAttributes:], attributes)
		batch.Seal(record.Stamp{ProducerID: producer})
		return batch
	}
	// Producer 7 aborts, commits and aborts again. Producer 8 commits across the first abort.
	log := [][]byte{
		of(7, data, 0), of(8, data, 2), of(7, data, 4), of(7, marker, 6), of(8, marker, 8),
		of(7, data, 10), of(7, marker, 12), of(7, data, 14), batchAt(16), of(7, marker, 18),
	}
	for size := 1; size <= len(log); size++ {
		var got []int64
		var at Position
		for part := range slices.Chunk(log, size) {
			answer := kmsg.FetchResponseTopicPartition{RecordBatches: slices.Concat(part...)}
			answer.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 7, FirstOffset: 14}}
			if at.Offset <= 6 {
				answer.AbortedTransactions = append(answer.AbortedTransactions, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: 7})
			}
			chunk, err := readChunk(&answer, at)
			if err != nil {
				t.Fatal(err)
			}
			for _, batch := range chunk.Batches {
				got = append(got, batch.BaseOffset())
			}
			at = chunk.Next
		}
		if !slices.Equal(got, []int64{2, 10, 16}) || at.Offset != 20 {
			t.Errorf("in answers of %d batches: kept %v and came to %d", size, got, at.Offset)
		}
	}
}
