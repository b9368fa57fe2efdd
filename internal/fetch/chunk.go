package fetch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
)

// Chunk is what one answer held for a partition.
type Chunk struct {
	// Batches hold committed messages: markers, aborted transactions and batches
	// that compaction emptied are left out. They are whole, their checksums are
	// right, and they are the reader's to keep.
	Batches []record.Batch
	// From is the offset that was asked for. The first batch may start before it.
	From int64
	// Next follows all that the answer held, messages or not. Its offset is From
	// in the one chunk that only says where a Placement came to.
	Next          Position
	HighWatermark int64
	// Bytes is the size of all batches up to Next. Those that are left out share the others' memory.
	Bytes int

	largest int // of those batches
}

// readChunk returns the good batches that start answer, and an error only if
// there are none. They are copies, as the answer's memory is used again.
func readChunk(answer *kmsg.FetchResponseTopicPartition, from Position) (Chunk, error) {
	if err := wire.Error(answer.ErrorCode); err != nil {
		return Chunk{}, err
	}
	rest := bytes.Clone(answer.RecordBatches)
	chunk := Chunk{From: from.Offset, Next: from, HighWatermark: answer.HighWatermark}
	aborts := newAborts(answer.AbortedTransactions)
	for len(rest) > 0 {
		batch, after, err := record.Split(rest)
		if errors.Is(err, record.ErrShort) { // Kafka cuts at the byte limit
			break
		}
		if err == nil {
			err = batch.Verify()
		}
		if err != nil {
			if chunk.Bytes > 0 {
				break
			}
			return Chunk{}, fmt.Errorf("offset %d: %w", from.Offset, err)
		}
		if chunk.Bytes > 0 && batch.BaseOffset() < chunk.Next.Offset { // the CRC does not cover base offsets
			return Chunk{}, fmt.Errorf("offset %d: %w: it starts before the one in front ends", batch.BaseOffset(), record.ErrCorrupt)
		}
		aborted := aborts.covers(batch)
		if rest = after; batch.EndOffset() <= from.Offset {
			continue
		}
		if !aborted && !batch.Control() && batch.Count() > 0 {
			chunk.Batches = append(chunk.Batches, batch)
		}
		chunk.Next.Offset, chunk.Next.Epoch = batch.EndOffset(), batch.LeaderEpoch()
		chunk.Bytes, chunk.largest = chunk.Bytes+len(batch), max(chunk.largest, len(batch))
	}
	return chunk, nil
}

// aborts follows the aborted transactions through one answer. Nothing carries
// over to the next: each answer lists all that overlap it, even those that began before.
type aborts struct {
	ahead []kmsg.FetchResponseTopicPartitionAbortedTransaction // by first offset
	open  map[int64]bool                                       // by producer id
}

func newAborts(list []kmsg.FetchResponseTopicPartitionAbortedTransaction) aborts {
	if len(list) == 0 {
		return aborts{}
	}
	slices.SortFunc(list, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	return aborts{ahead: list, open: map[int64]bool{}}
}

// covers must see every batch, in order.
func (a *aborts) covers(batch record.Batch) bool {
	for len(a.ahead) > 0 && a.ahead[0].FirstOffset < batch.EndOffset() {
		a.open[a.ahead[0].ProducerID], a.ahead = true, a.ahead[1:]
	}
	producer := batch.Stamp().ProducerID
	if batch.Control() { // a producer has one transaction at a time, so this ends it
		delete(a.open, producer)
	}
	return batch.Transactional() && a.open[producer]
}
