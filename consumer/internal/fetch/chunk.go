package fetch

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/record"
	"github.com/onceward/onceward/internal/wire"
)

// errAborted stops a partition, where the alternative is to hand out messages that were rolled back.
var errAborted = fmt.Errorf("the log holds an aborted transaction, which this consumer cannot filter out: %w", errors.ErrUnsupported)

// readChunk returns the good batches that start answer, and an error only if
// there are none. The whole response holds total bytes of batches.
func readChunk(answer *kmsg.FetchResponseTopicPartition, from int64, total int) (Chunk, error) {
	if err := wire.Error(answer.ErrorCode); err != nil {
		return Chunk{}, err
	}
	rest := answer.RecordBatches
	if 2*len(rest) < total {
		// A waiting message would otherwise keep other partitions' bytes alive, beyond any limit.
		rest = bytes.Clone(rest)
	}
	chunk := Chunk{From: from, HighWatermark: answer.HighWatermark}
	for next := from; len(rest) > 0; {
		batch, after, err := record.Split(rest)
		if errors.Is(err, record.ErrShort) { // Kafka cuts at the byte limit
			break
		}
		if err == nil {
			err = batch.Verify()
		}
		if err == nil && aborted(batch, answer.AbortedTransactions) {
			err = errAborted
		}
		if err != nil {
			if len(chunk.Batches) > 0 {
				break
			}
			return Chunk{}, fmt.Errorf("offset %d: %w", from, err)
		}
		if len(chunk.Batches) > 0 && batch.BaseOffset() < next { // the CRC does not cover base offsets
			return Chunk{}, fmt.Errorf("offset %d: %w: it starts before the one in front ends", batch.BaseOffset(), record.ErrCorrupt)
		}
		if rest = after; batch.EndOffset() <= from {
			continue
		}
		chunk.Batches, next = append(chunk.Batches, batch), batch.EndOffset()
		chunk.size += len(batch)
	}
	return chunk, nil
}

func aborted(batch record.Batch, list []kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
	for _, t := range list {
		if batch.Transactional() && !batch.Control() && t.ProducerID == batch.Stamp().ProducerID && t.FirstOffset <= batch.BaseOffset() {
			return true
		}
	}
	return false
}
