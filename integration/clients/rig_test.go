// Package clients_test runs other people's clients and Kafka's tools against the embedded broker.
package clients_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/integration/kafkatest"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

// rig is a cluster with the topic "orders", of four partitions.
type rig struct {
	*testing.T
	*brokertest.Cluster
	ctx context.Context
}

func newRig(t *testing.T) rig {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	r := rig{t, brokertest.New(t), ctx}
	r.must(r.CreateTopic(ctx, "orders", 4))
	return r
}

func (r rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) heal() {
	r.Helper()
	r.must(r.Restart())
	r.must(r.Settle(r.ctx))
}

// franz is a witness that shares no code with the broker or the client under test.
func (r rig) franz(options ...kgo.Opt) *kgo.Client {
	r.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.Addrs()...))...)
	r.must(err)
	r.Cleanup(client.Close)
	return client
}

// read returns at least count records, committed or not.
func (r rig) read(topic string, count int) (records []*kgo.Record) {
	r.Helper()
	client := r.franz(kgo.ConsumeTopics(topic))
	for len(records) < count {
		fetched := client.PollFetches(r.ctx)
		r.must(fetched.Err())
		records = append(records, fetched.Records()...)
	}
	return records
}

// expectEveryCodec is for a topic that got orders once in each. A client that
// doubts a broker sends them uncompressed, and says nothing.
func (r rig) expectEveryCodec(topic string) {
	r.Helper()
	codecs := map[uint8]bool{}
	for _, record := range r.read(topic, 5*len(orders(""))) {
		codecs[record.Attrs.CompressionType()] = true
	}
	if len(codecs) != 5 {
		r.Errorf("the batches have only the codecs %v", codecs)
	}
}

// orders returns lines of the form "key:value".
func orders(kind string) (lines []string) {
	for i := range 200 {
		lines = append(lines, fmt.Sprintf("customer-%d:%s-%d", i%17, kind, i))
	}
	return lines
}

// expectSame ignores order.
func expectSame(t *testing.T, what string, got, want []string) {
	t.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
