package sqlstore_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/mysqltest"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

// The session's time zone is far from the process's, which the ages must not show.
func TestGaugesCountParkedAndUnsentRows(t *testing.T) {
	mysqltest.Each(t, func(t *testing.T, server mysqltest.Server) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		config, reader, start := server.Config(t), sdkmetric.NewManualReader(), time.Now()
		config.Params = map[string]string{"time_zone": "'-11:00'"}
		db, meters, silent := mysqltest.Open(t, config), sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), slog.New(slog.DiscardHandler)
		store, err := sqldedup.MySQL(ctx, db, sqldedup.Config{Name: "billing", MeterProvider: meters, Logger: silent})
		must.Succeed(t, err)
		box, err := outbox.MySQL(ctx, db, outbox.Config{MeterProvider: meters, Logger: silent})
		must.Succeed(t, err)
		p, err := producer.New(producer.Config{Brokers: brokertest.New(t).Addrs(), Logger: silent})
		must.Succeed(t, err)
		defer func() { _ = p.Close() }()

		// One order is applied, and confirmed to a topic that is missing. Two are parked for good, and one waits behind them.
		h := store.Handler(func(ctx context.Context, tx *sqldedup.Tx, m *consumer.Message) error {
			return outbox.Enqueue(ctx, tx, kafka.Message{Topic: "missing", Key: m.Key}, kafka.Message{Topic: "missing"})
		})
		order := func(key, id string) *consumer.Message {
			return consumer.NewMessage(kafka.Message{Topic: "orders", Key: []byte(key)}, id, 1)
		}
		must.Succeed(t, h.Park(ctx, order("a", "1"), consumer.Permanent(errors.New("bad"))))
		must.Succeed(t, h.Park(ctx, order("b", "2"), consumer.Permanent(errors.New("bad"))))
		must.Succeed(t, errors.Join(h.Handle(ctx, []*consumer.Message{order("a", "3")})...))
		must.Succeed(t, errors.Join(h.Handle(ctx, []*consumer.Message{order("c", "4")})...))
		written := time.Now()

		var loops sync.WaitGroup
		running, stop := context.WithCancel(ctx)
		defer func() { stop(); loops.Wait() }()
		for _, loop := range []func() error{func() error { return h.Maintain(running, []string{"orders"}) }, func() error { return box.Relay(p).Run(running) }} {
			loops.Go(func() {
				if err := loop(); err != nil {
					t.Error(err)
				}
			})
		}
		got := gauges(t, reader)
		for ; len(got) < 6; got = gauges(t, reader) {
			must.Succeed(t, ctx.Err())
			time.Sleep(2 * time.Millisecond) // nothing announces a gauge
		}
		for name, want := range map[string]float64{"parked.messages": 3, "parked.keys": 2, "parked.permanent": 2, "outbox.unsent": 2} {
			if got[name] != want {
				t.Errorf("%s is %v, want %v", name, got[name], want)
			}
		}
		for _, name := range []string{"parked.age", "outbox.age"} {
			if most := time.Since(start) + time.Millisecond; got[name] <= 0 || got[name] > most.Seconds() {
				t.Errorf("%s is %v, for rows written from %v to %v ago", name, got[name], time.Since(written), most)
			}
		}
		stop()
		if loops.Wait(); len(gauges(t, reader)) != 0 {
			t.Errorf("still reported after the end: %v", gauges(t, reader))
		}
	})
}

func gauges(t *testing.T, reader sdkmetric.Reader) map[string]float64 {
	var all metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &all); err != nil {
		t.Fatal(err)
	}
	found := map[string]float64{}
	for _, m := range all.ScopeMetrics[0].Metrics {
		switch name := strings.TrimPrefix(m.Name, "onceward."); data := m.Data.(type) {
		case metricdata.Gauge[int64]:
			found[name] = float64(data.DataPoints[0].Value)
		case metricdata.Gauge[float64]:
			found[name] = data.DataPoints[0].Value
		}
	}
	return found
}
