package simulation_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/history"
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
