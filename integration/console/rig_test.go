// Package console_test shows the console to Chromium and to Prometheus's parser.
package console_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/kafkatest"
	"github.com/onceward/onceward/internal/console"
	"github.com/onceward/onceward/producer"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

// serve mounts a console under a prefix, as another site would.
func serve(t *testing.T, brokers []string) (url string, stop func()) {
	t.Helper()
	c, err := console.New(console.Config{Brokers: brokers, Interval: console.MinInterval})
	must.Succeed(t, err)
	listener, err := console.Listen(":0")
	must.Succeed(t, err)
	mux := http.NewServeMux()
	mux.Handle("/inside/console/", http.StripPrefix("/inside/console", c))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { c.Run(ctx) })
	running.Go(func() {
		if err := console.Serve(ctx, listener, mux); err != nil {
			t.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return fmt.Sprintf("http://%s/inside/console/", listener.Addr()), stop
}

// send writes n messages of one key.
func send(t *testing.T, brokers []string, topic string, n int) {
	t.Helper()
	p, err := producer.New(producer.Config{Brokers: brokers})
	must.Succeed(t, err)
	for range n {
		must.Succeed(t, p.SendAsync(t.Context(), kafka.Message{Topic: topic, Key: []byte("customer-1")}, func(_ kafka.Message, err error) {
			if err != nil {
				t.Error(err)
			}
		}))
	}
	must.Succeed(t, p.Flush(t.Context()))
	must.Succeed(t, p.Close())
}

// join starts a member of a group, which commits n messages and stays until the test ends.
func join(t *testing.T, brokers []string, topic, group, client string, n int) {
	t.Helper()
	c, err := consumer.New(consumer.Config{Brokers: brokers, GroupID: group, Topics: []string{topic}, Dialer: &kafka.Dialer{ClientID: client}})
	must.Succeed(t, err)
	t.Cleanup(func() { _ = c.Close() })
	for range n {
		m, err := c.Fetch(t.Context())
		must.Succeed(t, err)
		must.Succeed(t, c.Commit(t.Context(), m))
	}
}

// scrape returns the values of a gauge that have the label.
func scrape(t *testing.T, url, gauge, label, value string) (values []float64) {
	t.Helper()
	resp, err := http.Get(url + "metrics")
	must.Succeed(t, err)
	defer func() { _ = resp.Body.Close() }()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(resp.Body)
	must.Succeed(t, err)
	for _, metric := range families[gauge].GetMetric() {
		for _, pair := range metric.GetLabel() {
			if pair.GetName() == label && pair.GetValue() == value {
				values = append(values, metric.GetGauge().GetValue())
			}
		}
	}
	return values
}
