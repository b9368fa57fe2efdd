package scenario_test

import (
	"context"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/onceward/onceward/integration/kafkatest"
	"github.com/onceward/onceward/internal/record"
)

// nodeProbe puts requests about a topic's partition 0 to single nodes, whoever leads.
type nodeProbe struct {
	topic string
	nodes []*kgo.Broker
}

func newNodeProbe(t *testing.T, c kafkatest.Cluster, topic string) nodeProbe {
	t.Helper()
	// Later versions name topics by id, and from Fetch 11 on Kafka lets a follower serve a client.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
	versions.SetMaxKeyVersion(kmsg.Fetch.Int16(), 10)
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs()...), kgo.MaxVersions(versions), kgo.DisableClientMetrics())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return nodeProbe{topic, client.SeedBrokers()}
}

func (p nodeProbe) end(ctx context.Context, node int) (int64, error) {
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{
		Topic: p.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: -1}},
	}}
	resp, err := req.RequestWith(ctx, p.nodes[node-1])
	if err != nil {
		return 0, err
	}
	return resp.Topics[0].Partitions[0].Offset, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

func (p nodeProbe) write(ctx context.Context, node int) error {
	var batch record.Builder
	batch.Add(&record.Record{Value: []byte("probe")})
	req := kmsg.NewPtrProduceRequest()
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: p.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{
		Records: batch.Finish(record.NoStamp()),
	}}}}
	resp, err := req.RequestWith(ctx, p.nodes[node-1])
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

func (p nodeProbe) read(ctx context.Context, node int) error {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.PartitionMaxBytes = 1 << 20
	req := kmsg.NewPtrFetchRequest()
	req.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	resp, err := req.RequestWith(ctx, p.nodes[node-1])
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

func TestFollowersRefuseClientsEvenIfTheyOnceLed(t *testing.T) {
	kafkatest.EachPrivate(t, func(t *testing.T, c kafkatest.Killable) {
		topic := c.Topic(t, 1)
		probe := newNodeProbe(t, c, topic)
		// Only the leader's write may count, so the log grows by one each time.
		check := func(wantEnd int64) (leader int) {
			leader = c.Leader(t, topic, 0)
			for node := 1; node <= 3; node++ {
				var want error
				if node != leader {
					want = kerr.NotLeaderForPartition
				}
				_, listed := probe.end(t.Context(), node)
				answers := map[string]error{"Produce": probe.write(t.Context(), node), "Fetch": probe.read(t.Context(), node), "ListOffsets": listed}
				for request, got := range answers {
					if !errors.Is(got, want) {
						t.Errorf("node %d leads, and node %d answers %s with %v; want %v", leader, node, request, got, want)
					}
				}
			}
			if end, err := probe.end(t.Context(), leader); end != wantEnd || err != nil {
				t.Errorf("the log ends at %d, %v; want %d", end, err, wantEnd)
			}
			return leader
		}
		first := check(1)
		c.Kill(t, first)
		c.Settle(t)
		c.Restart(t, first)
		c.Settle(t)
		probe = newNodeProbe(t, c, topic) // The old one has connections to the dead process.
		if check(2) == first {
			t.Errorf("node %d leads again, so no former leader was asked", first)
		}
	})
}
