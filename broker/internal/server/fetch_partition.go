package server

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/internal/record"
)

// firstWithEmptyBatches is the first version of Fetch beyond kafka-go's Reader,
// which rewinds or panics at the batches without records that compaction leaves.
const firstWithEmptyBatches = 11

// wanted is one partition of a fetch.
type wanted struct {
	topic      *kmsg.FetchRequestTopic
	takesEmpty bool
	partition  *replica.Partition // nil until found
	// next asks for what follows the batches in result.
	next   replica.Fetch
	result *kmsg.FetchResponseTopicPartition
}

// read adds up to room bytes to the result, or more if it is the first batch of
// the whole answer. full means that a limit kept something out, or that a
// follower has records to delete.
func (w *wanted) read(find *lookup, watcher replica.Watcher, room int, first bool) (added int, full bool, err error) {
	if w.partition == nil {
		if w.partition, err = find.partition(w.topic.Topic, w.topic.TopicID, w.result.Partition); err != nil {
			return 0, false, err
		}
	}
	before := len(w.result.RecordBatches)
	for skipped := record.Batch(nil); ; {
		ask := w.next
		if ask.MaxBytes = min(ask.MaxBytes, room); first {
			ask.MaxBytes = max(ask.MaxBytes, 1)
		}
		got, err := w.partition.Read(ask, watcher)
		if err != nil {
			w.result.RecordBatches = []byte{}
			return 0, false, err
		}
		w.result.HighWatermark, w.result.LastStableOffset, w.result.LogStartOffset = got.HighWatermark, got.Stable, got.Start
		if got.Diverging != nil {
			w.result.DivergingEpoch.Epoch, w.result.DivergingEpoch.EndOffset = got.Diverging.Epoch, got.Diverging.End
		}
		if len(got.Batches) > 0 && (first || len(got.Batches) <= ask.MaxBytes) {
			if skipped = w.take(got); len(w.result.RecordBatches) == before && w.next.Offset < got.UpTo {
				continue
			}
		}
		if len(w.result.RecordBatches) == 0 && skipped != nil && w.takesEmpty {
			w.result.RecordBatches = skipped // so that the client's position can reach the end
		}
		return len(w.result.RecordBatches) - before, w.next.Offset < got.UpTo || ask.Follower != nil && ask.Start < min(got.Start, ask.Offset), nil
	}
}

// take leaves batches without records out of a consumer's answer. If it left
// out all, it returns the last.
func (w *wanted) take(got replica.Fetched) (skipped record.Batch) {
	earlier := len(w.result.RecordBatches) > 0
	if !earlier {
		w.result.AbortedTransactions = w.result.AbortedTransactions[:0]
	}
	for _, t := range got.Aborted {
		if !earlier || t.First >= w.next.Offset { // or it is listed already
			w.result.AbortedTransactions = append(w.result.AbortedTransactions, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: t.ProducerID, FirstOffset: t.First})
		}
	}
	if w.next.Follower != nil && got.Purge.Ripe > 0 {
		peer.SetPurge(w.result, got.Purge)
	}
	kept := 0
	for rest := got.Batches; len(rest) > 0; {
		at := len(got.Batches) - len(rest)
		skipped, rest, _ = record.Split(rest) // the log has checked
		w.next.Offset, w.next.LastEpoch = skipped.EndOffset(), skipped.LeaderEpoch()
		if skipped.Count() > 0 || w.next.Follower != nil {
			if kept < at {
				copy(got.Batches[kept:], skipped)
			}
			kept += len(skipped)
		}
	}
	switch w.next.MaxBytes -= kept; {
	case kept == 0:
		return skipped
	case earlier:
		w.result.RecordBatches = append(w.result.RecordBatches, got.Batches[:kept]...)
	default:
		w.result.RecordBatches = got.Batches[:kept]
	}
	return nil
}
