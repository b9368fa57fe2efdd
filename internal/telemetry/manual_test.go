package telemetry_test

import (
	"context"
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/producer/outbox"
)

var tabledMetric = regexp.MustCompile("(?m)^\\| `((?:onceward|messaging)\\.[a-z_.]+)` \\|")

func TestManualHasEveryMetric(t *testing.T) {
	r := newRig(t)
	page, err := os.ReadFile("../../docs/observability.md")
	r.must(err)
	db := r.database()
	box, err := outbox.SQLite(r.ctx, db, outbox.Config{Logger: quiet, MeterProvider: r.meters})
	r.must(err)
	r.enqueue(r.ctx, db, order("order-7", "placed"))
	r.cluster.DropAcks(1)
	r.background(box.Relay(r.observedProducer()).Run)
	r.run(r.observedConsumer("orders"), r.store(db).Handler(func(context.Context, *sqldedup.Tx, *consumer.Message) error { return nil }))
	r.awaitMetric("onceward.dedup.applied", 1)
	for _, name := range []string{"messaging.client.operation.duration", "onceward.consumer.lag", "onceward.parked.age", "onceward.outbox.age"} {
		r.await(name, func() bool {
			_, found := r.metric(name)
			return found
		})
	}

	var all metricdata.ResourceMetrics
	r.must(r.reader.Collect(r.ctx, &all))
	reported, tabled := map[string]bool{}, map[string]bool{}
	for _, m := range all.ScopeMetrics[0].Metrics {
		reported[m.Name] = true
	}
	for _, match := range tabledMetric.FindAllSubmatch(page, -1) {
		tabled[string(match[1])] = true
	}
	if diff := cmp.Diff(slices.Sorted(maps.Keys(reported)), slices.Sorted(maps.Keys(tabled))); diff != "" {
		t.Errorf("-reported +in the manual:\n%s", diff)
	}
}
