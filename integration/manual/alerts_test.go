package manual_test

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/segmentio/kafka-go"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/producer/outbox"
)

func TestAlertsNameWhatPrometheusGets(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute) // only turns a hang into a failure
	defer stop()
	registry := prometheus.NewRegistry()
	exporter, err := otelprom.New(otelprom.WithRegisterer(registry))
	must.Succeed(t, err)
	meters, cluster := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter)), brokertest.New(t)
	must.Succeed(t, cluster.CreateTopic(ctx, "orders", 1))
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db"))
	must.Succeed(t, err)
	store, err := sqldedup.SQLite(ctx, db, sqldedup.Config{Name: "billing", MeterProvider: meters})
	must.Succeed(t, err)
	box, err := outbox.SQLite(ctx, db, outbox.Config{MeterProvider: meters})
	must.Succeed(t, err)
	p, err := producer.New(producer.Config{Brokers: cluster.Addrs(), MeterProvider: meters})
	must.Succeed(t, err)
	c, err := consumer.New(consumer.Config{Brokers: cluster.Addrs(), GroupID: "billing", Topics: []string{"orders"}, MeterProvider: meters})
	must.Succeed(t, err)
	must.Succeed(t, p.Send(ctx, producer.WithID(kafka.Message{Topic: "orders"}, "order-7")))

	var loops errgroup.Group
	loops.Go(func() error { return box.Relay(p).Run(ctx) })
	loops.Go(func() error {
		return c.Run(ctx, store.Handler(func(context.Context, *sqldedup.Tx, *consumer.Message) error { return nil }))
	})
	defer func() {
		stop()
		must.Succeed(t, errors.Join(loops.Wait(), c.Close(), p.Close(), db.Close()))
	}()

	page, err := os.ReadFile("../../docs/observability.md")
	must.Succeed(t, err)
	name := regexp.MustCompile(`\b(?:onceward|messaging)_[a-z_]+`)
	missing := name.FindAllString(string(page), -1)
	if len(missing) == 0 {
		t.Fatal("the page has no alerts")
	}
	for len(missing) > 0 {
		select {
		case <-time.After(5 * time.Millisecond):
		case <-ctx.Done():
			t.Fatalf("Prometheus gets none of %q", missing)
		}
		scrape := httptest.NewRecorder()
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		exported := name.FindAllString(scrape.Body.String(), -1)
		missing = slices.DeleteFunc(missing, func(alerted string) bool { return slices.Contains(exported, alerted) })
	}
}
