package scenario_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	_ "modernc.org/sqlite"

	"github.com/onceward/onceward/integration/internal/wait"
	"github.com/onceward/onceward/integration/kafkatest"
	"github.com/onceward/onceward/internal/wire/wiretest"
	"github.com/onceward/onceward/producer"
)

// sendRig is a topic, and a relay in front of the brokers for the producers under test.
type sendRig struct {
	kafkatest.Cluster
	t          *testing.T
	ctx        context.Context // ends a test that hangs
	relay      *wiretest.Relay
	topic      string
	partitions int
}

func newSendRig(t *testing.T, c kafkatest.Cluster, partitions int) *sendRig {
	return &sendRig{Cluster: c, t: t, ctx: wait.Context(t), relay: new(wiretest.Relay), topic: c.Topic(t, partitions), partitions: partitions}
}

func (r *sendRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// fails checks err's cause, and whether it leaves the outcome unknown.
func (r *sendRig) fails(err, cause error, unknown bool) {
	r.t.Helper()
	if !errors.Is(err, cause) || errors.Is(err, producer.ErrOutcomeUnknown) != unknown {
		r.t.Fatalf("got %v; want %v, with an unknown outcome: %v", err, cause, unknown)
	}
}

// direct returns a producer that heeds Message.Partition.
func (r *sendRig) direct(config producer.Config) *producer.Producer {
	config.Brokers, config.Logger = r.Addrs(), slog.New(slog.NewTextHandler(r.t.Output(), nil))
	config.Balancer = kafka.BalancerFunc(func(m kafka.Message, _ ...int) int { return m.Partition })
	p, err := producer.New(config)
	r.must(err)
	r.t.Cleanup(func() { _ = p.Close() })
	return p
}

func (r *sendRig) relayed(config producer.Config) *producer.Producer {
	config.Dialer = r.relay.Dialer()
	return r.direct(config)
}

func (r *sendRig) to(partition int, value string) kafka.Message {
	return producer.WithID(kafka.Message{Topic: r.topic, Partition: partition, Key: []byte("k"), Value: []byte(value)}, value)
}

// read ends each partition with a message, and has franz-go read what is
// committed before that. So it waits for the end of open transactions.
func (r *sendRig) read() [][]*kgo.Record {
	r.t.Helper()
	const endPrefix = "end of the log "
	end, p := endPrefix+r.Name(r.t), r.direct(producer.Config{})
	for partition := range r.partitions {
		r.must(p.SendAsync(r.ctx, r.to(partition, end), nil))
	}
	r.must(p.Close())
	client, err := kgo.NewClient(kgo.SeedBrokers(r.Addrs()...), kgo.ConsumeTopics(r.topic), kgo.DisableClientMetrics(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))
	r.must(err)
	defer client.Close()
	logs := make([][]*kgo.Record, r.partitions)
	for open := r.partitions; open > 0; {
		fetches := client.PollFetches(r.ctx)
		r.must(fetches.Err())
		for _, record := range fetches.Records() {
			if value := string(record.Value); value == end {
				open--
			} else if !strings.HasPrefix(value, endPrefix) {
				logs[record.Partition] = append(logs[record.Partition], record)
			}
		}
	}
	return logs
}

// expect checks the values of each partition, joined by spaces, and returns its records.
func (r *sendRig) expect(want ...string) [][]*kgo.Record {
	r.t.Helper()
	logs := r.read()
	got := make([]string, len(logs))
	for partition, log := range logs {
		var values []string
		for _, record := range log {
			values = append(values, string(record.Value))
		}
		got[partition] = strings.Join(values, " ")
	}
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Fatalf("the partitions differ (-want +got):\n%s", diff)
	}
	return logs
}

// swallow acknowledges a batch for partition 0 that is never stored, so that
// the broker finds the next one out of sequence.
func (r *sendRig) swallow(kmsg.Request, func() kmsg.Response) kmsg.Response {
	return &kmsg.ProduceResponse{Topics: []kmsg.ProduceResponseTopic{{Topic: r.topic, Partitions: make([]kmsg.ProduceResponseTopicPartition, 1)}}}
}

func eachSendRig(t *testing.T, partitions int, test func(*sendRig)) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c kafkatest.Cluster) { test(newSendRig(t, c, partitions)) })
}
