package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/log"
	"github.com/onceward/onceward/broker/internal/replica"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/history"
	"github.com/onceward/onceward/internal/record"
)

// readBack adds to the history how all has ended, and what must be true of that.
func (w *world) readBack(ctx context.Context) error {
	err := w.scan(ctx, orders, func(*consumer.Message) {})
	for _, group := range w.groups() {
		w.history.Record(history.Event{Kind: history.ExpectReads, Group: group, Topic: orders})
	}
	if w.Shippers > 0 {
		w.history.Record(history.Event{Kind: history.ExpectValues, Group: shipping, Topic: orders})
		err = errors.Join(err, w.scan(ctx, shipments, func(m *consumer.Message) {
			w.history.Record(history.Event{Kind: history.Effect, Group: shipping, Value: string(m.Value)})
		}))
	}
	if w.Billers > 0 {
		w.history.Record(history.Event{Kind: history.ExpectOrders, Group: billing, Topic: orders})
		billed, failure := w.ledger.effects(ctx)
		for _, id := range billed {
			w.history.Record(history.Event{Kind: history.Effect, Group: billing, Order: id})
		}
		err = errors.Join(err, failure)
	}
	// A replica that the scan found damaged copies its log anew.
	if err := errors.Join(err, until(ctx, func() error { return w.settled("") })); err != nil {
		return fmt.Errorf("read the logs back: %w\n%s", err, w.describe())
	}
	for _, t := range w.view().SortedTopics() {
		for i := range t.Partitions {
			err = errors.Join(err, w.compareReplicas(t, i))
		}
	}
	return err
}

func (w *world) scan(ctx context.Context, topic string, also func(*consumer.Message)) error {
	for m, err := range consumer.Scan(ctx, w.onlooker("reader"), consumer.Range{Topic: topic}) {
		if err != nil {
			return err
		}
		w.history.Record(history.Event{Kind: history.Stored, Topic: topic, Partition: m.Partition, Offset: m.Offset, Value: sendOf(m.Message.Message)})
		also(m.Message)
	}
	return nil
}

// holding is what one replica has below its watermark.
type holding struct {
	watermark int64
	digests   map[int64]string
	table     map[string]string
}

func readReplica(r *replica.Partition, watermark int64) (holding, error) {
	h := holding{r.Extent().Start, map[int64]string{}, map[string]string{}}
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
				h.digests[rec.Offset] = fmt.Sprintf("epoch %d, producer %d, time %d, key %q, value %08x", b.LeaderEpoch(), b.Stamp().ProducerID, rec.Timestamp, rec.Key, crc32.ChecksumIEEE(rec.Value))
				if h.table[string(rec.Key)] = string(rec.Value); rec.Value == nil {
					delete(h.table, string(rec.Key))
				}
			}
			h.watermark = b.EndOffset()
		}
	}
	return h, reader.Err()
}

// compareReplicas records what each holds. Each compacts by itself, so of a
// compacted partition that is only the offsets which all still have.
func (w *world) compareReplicas(t *controller.Topic, partition int) error {
	state, id := t.Partitions[partition], controller.PartitionID{Topic: t.ID, Index: int32(partition)}
	watermark := w.cluster.Node(state.Leader).Replica(id).Extent().HighWatermark
	holdings := make([]holding, len(state.Replicas))
	for i, node := range state.Replicas {
		h, err := readReplica(w.cluster.Node(node).Replica(id), watermark)
		if _, damaged := errors.AsType[*log.DamageError](err); damaged && node == w.Fragile && w.injected["damage"] > 0 {
			err = nil // which the node finds only when it reads there
		} else if err == nil && t.Name == stock && !maps.Equal(h.table, w.inStock) {
			err = fmt.Errorf("it compacts to %.5q, not to %.5q", h.table, w.inStock)
		}
		if holdings[i] = h; err != nil {
			return fmt.Errorf("node %d's replica of %s/%d: %w", node, t.Name, partition, err)
		}
	}
	for i, h := range holdings {
		e := history.Event{Kind: history.Watermark, Client: fmt.Sprint("node-", state.Replicas[i]), Topic: t.Name, Partition: partition, Offset: h.watermark}
		if watermark > 0 {
			w.history.Record(e)
		}
		for offset, digest := range h.digests {
			comparable := true
			for _, other := range holdings {
				comparable = comparable && (!t.Compact || other.digests[offset] != "")
			}
			if e.Kind, e.Offset, e.Value = history.Replica, offset, digest; comparable {
				w.history.Record(e)
			}
		}
	}
	return nil
}
