package server

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/broker/internal/quorum"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/internal/record"
)

// firstWithEmptyBatches is the first version of Fetch beyond kafka-go's Reader,
// which rewinds or panics at the batches without records that compaction leaves.
const firstWithEmptyBatches = 11

// wanted is one partition of a fetch.
type wanted struct {
	topic      string
	topicID    controller.TopicID
	takesEmpty bool
	partition  *replica.Partition // nil until found
	// next asks for what follows the pieces, which are size bytes long.
	next   replica.Fetch
	pieces []piece
	size   int
	// result has all but the batches.
	result *kmsg.FetchResponseTopicPartition
	// seen is zero unless the result has all that there was to read.
	seen sight
}

// sight is what the answer to a read depends on.
type sight struct {
	view *quorum.View
	news uint64
}

// ask begins a new result.
func (w *wanted) ask(p *kmsg.FetchRequestTopicPartition, follower *controller.Registration, committed bool) {
	*w.result = kmsg.NewFetchResponseTopicPartition()
	if committed {
		w.result.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
	}
	w.result.Partition, w.result.HighWatermark, w.result.RecordBatches = p.Partition, -1, []byte{}
	w.pieces, w.size, w.seen = nil, 0, sight{}
	w.next = replica.Fetch{
		Follower:    follower,
		LeaderEpoch: max(p.CurrentLeaderEpoch, replica.AnyEpoch),
		Offset:      p.FetchOffset,
		LastEpoch:   p.LastFetchedEpoch,
		MaxBytes:    int(p.PartitionMaxBytes),
		Committed:   committed,
		Start:       p.LogStartOffset,
	}
}

func (w *wanted) sight(view *quorum.View) sight {
	return sight{view, w.partition.News(w.next.Follower != nil)}
}

// unchanged reports whether another read would add nothing.
func (w *wanted) unchanged(view *quorum.View) bool {
	return w.seen.view != nil && w.seen == w.sight(view)
}

func (w *wanted) mustDelete() bool {
	return w.next.Follower != nil && w.next.Start < min(w.result.LogStartOffset, w.next.Offset)
}

func (w *wanted) forget(watcher replica.Watcher) {
	if w.partition != nil {
		w.partition.Forget(watcher)
	}
}

// read adds as much as sum has room for, or more if it is the first batch of
// the whole answer. full means that a limit kept something out, or that a
// follower has records to delete.
func (w *wanted) read(find *lookup, watcher replica.Watcher, sum *tally) (full bool, err error) {
	if w.partition == nil {
		if w.partition, err = find.partition(w.topic, w.topicID, w.result.Partition); err != nil {
			return false, err
		}
	}
	before, first, seen := w.size, sum.size == 0, w.sight(find.view)
	w.seen = sight{}
	for skipped := record.Batch(nil); ; {
		ask := w.next
		ask.StreamAbove = max(heldBytes-sum.held, 1)
		if ask.MaxBytes = min(ask.MaxBytes, sum.limit-sum.size); first {
			ask.MaxBytes = max(ask.MaxBytes, 1)
		}
		got, err := w.partition.Read(ask, watcher)
		if err != nil {
			w.pieces, w.size = nil, 0
			return false, err
		}
		w.result.HighWatermark, w.result.LastStableOffset, w.result.LogStartOffset = got.HighWatermark, got.Stable, got.Start
		if got.Diverging != nil {
			w.result.DivergingEpoch.Epoch, w.result.DivergingEpoch.EndOffset = got.Diverging.Epoch, got.Diverging.End
		}
		if size := got.Size(); size > 0 && (first || size <= ask.MaxBytes) {
			if skipped = w.take(&got, sum); w.size == before && w.next.Offset < got.UpTo {
				continue
			}
		}
		if w.size == 0 && skipped != nil && w.takesEmpty {
			w.add(piece{batches: skipped}, sum) // so that the client's position can reach the end
		}
		if full = w.next.Offset < got.UpTo || w.mustDelete(); !full {
			w.seen = seen
		}
		return full, nil
	}
}

func (w *wanted) add(p piece, sum *tally) {
	w.pieces, w.size = append(w.pieces, p), w.size+p.size()
	sum.size, sum.held = sum.size+p.size(), sum.held+len(p.batches)
}

// take leaves batches without records out of a consumer's answer. If it left
// out all, it returns the last.
func (w *wanted) take(got *replica.Fetched, sum *tally) (skipped record.Batch) {
	earlier := w.size > 0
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
	if s := got.Stream; s.Stretch != nil { // which has no such batches
		w.next.Offset, w.next.LastEpoch, w.next.MaxBytes = s.End, s.LastEpoch, w.next.MaxBytes-s.Size
		w.add(piece{stream: s}, sum)
		return nil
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
	if kept == 0 {
		return skipped
	}
	w.next.MaxBytes -= kept
	w.add(piece{batches: got.Batches[:kept]}, sum)
	return nil
}
