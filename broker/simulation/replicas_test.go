package simulation_test

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/internal/history"
	"github.com/onceward/onceward/internal/record"
)

// holding is what one replica has, from its start up to its watermark.
type holding struct {
	start, watermark int64
	records          map[int64]held
}

type held struct {
	epoch      int32
	producerID int64
	content    string
}

func contentOf(key, value []byte) string {
	return fmt.Sprintf("%q=%08x", key, crc32.ChecksumIEEE(value))
}

func readReplica(r *replica.Partition, watermark int64) (holding, error) {
	h := holding{r.Extent().Start, r.Extent().Start, map[int64]held{}}
	var reader record.Reader
	var rec record.Record
	for h.watermark < watermark {
		batches, err := r.Peek(h.watermark, watermark, math.MaxInt32)
		if len(batches) == 0 {
			return h, errors.Join(fmt.Errorf("offset %d cannot be read", h.watermark), err)
		}
		for len(batches) > 0 {
			var b record.Batch
			b, batches, _ = record.Split(batches) // Peek has checked
			for reader.Reset(b); reader.Next(&rec); {
				h.records[rec.Offset] = held{b.LeaderEpoch(), b.Stamp().ProducerID, contentOf(rec.Key, rec.Value)}
			}
			h.watermark = b.EndOffset()
		}
	}
	return h, reader.Err()
}

// compareReplicas records what each holds. Each cleans by itself, so of a
// partition that is cleaned that is only the offsets which all still have.
func (w *world) compareReplicas(t *controller.Topic, partition int) error {
	state, id := t.Partitions[partition], controller.PartitionID{Topic: t.ID, Index: int32(partition)}
	var watermark int64
	for _, node := range state.Replicas { // as the lead may just be changing hands
		watermark = max(watermark, w.cluster.Node(node).Replica(id).Extent().HighWatermark)
	}
	holdings := make([]holding, len(state.Replicas))
	for i, node := range state.Replicas {
		h, err := readReplica(w.cluster.Node(node).Replica(id), watermark)
		if _, damaged := errors.AsType[*log.DamageError](err); damaged && node == w.Fragile && w.injected["damage"] > 0 {
			err = nil // which the node finds only when it reads there
		} else if err == nil && t.Name == stock {
			err = w.checkStock(h)
		}
		if holdings[i] = h; err != nil {
			return fmt.Errorf("node %d's replica of %s/%d: %w", node, t.Name, partition, err)
		}
	}
	cleaned := t.Compact || t.Name == stock
	for i := 0; i < len(holdings) && watermark > 0; i++ {
		e := history.Event{Kind: history.Watermark, Client: fmt.Sprint("node-", state.Replicas[i]), Topic: t.Name, Partition: partition, Offset: holdings[i].watermark}
		w.history.Record(e)
		for offset, r := range holdings[i].records {
			if !cleaned || !slices.ContainsFunc(holdings, func(other holding) bool { return other.records[offset] == held{} }) {
				e.Kind, e.Offset, e.Value = history.Replica, offset, fmt.Sprintf("%+v", r)
				w.history.Record(e)
			}
		}
	}
	return nil
}

// checkStock demands each record that is left at its offset. Compaction may take a
// record that has a successor, and a tombstone only with all before it of its key.
func (w *world) checkStock(h holding) error {
	if h.watermark != int64(len(w.stocked)) {
		return fmt.Errorf("it ends at %d, after %d sends", h.watermark, len(w.stocked))
	}
	latest, latestHeld := map[string]int{}, map[string]int{}
	for offset, m := range w.stocked {
		latest[string(m.Key)] = offset
		r, ok := h.records[int64(offset)]
		if ok {
			latestHeld[string(m.Key)] = offset
		}
		if want := contentOf(m.Key, m.Value); ok && r.content != want || !ok && !w.Compacted && int64(offset) >= h.start {
			return fmt.Errorf("offset %d holds %s, not %s", offset, r.content, want)
		}
	}
	for key, want := range latest {
		if got, ok := latestHeld[key]; w.Compacted && (ok && got != want || !ok && w.stocked[want].Value != nil) {
			return fmt.Errorf("it lacks offset %d, the last of key %s", want, key)
		}
	}
	return nil
}
