package kafkatest_test

import (
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/kafkatest"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

func connect(t *testing.T, c kafkatest.Cluster, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	// By default, franz-go waits 5 s if it asks a dead node for metadata.
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.Addrs()...), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	must.Succeed(t, err)
	t.Cleanup(client.Close)
	return client
}

func write(t *testing.T, c kafkatest.Cluster, topic string, partition int32) (offset int64) {
	t.Helper()
	record, err := connect(t, c).ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: partition}).First()
	must.Succeed(t, err)
	return record.Offset
}

func TestEachChangeHasHappenedOnReturn(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c kafkatest.Cluster) {
		topic, group := c.Topic(t, 1, "retention.ms=3600000"), c.Name(t)
		c.AddPartitions(t, topic, 2)
		for range 3 {
			write(t, c, topic, 1)
		}
		c.DeleteRecords(t, topic, 1, 2)
		if got := c.Committed(t, group, topic); len(got) != 0 {
			t.Errorf("a new group has the offsets %v", got)
		}

		member := connect(t, c, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit())
		fetches := member.PollFetches(t.Context())
		must.Succeed(t, fetches.Err())
		first := fetches.Records()[0]
		must.Succeed(t, member.CommitRecords(t.Context(), first))
		member.Close()
		if got := c.Committed(t, group, topic); first.Offset != 2 || !maps.Equal(got, map[int]int64{1: 3}) {
			t.Errorf("the first record has offset %d, and the group %v; want 2, and 3 in partition 1", first.Offset, got)
		}

		c.DeleteTopic(t, topic)
		c.CreateTopic(t, topic, 2)
		if offset := write(t, c, topic, 1); offset != 0 {
			t.Errorf("the new topic starts at offset %d", offset)
		}
	})
}

func TestRolesLeaveAKilledNodeAndTheNextTestFindsItUp(t *testing.T) {
	kafkatest.EachPrivate(t, func(t *testing.T, c kafkatest.Killable) {
		group := c.Name(t)
		victim := c.Coordinator(t, group)
		topic := c.Topic(t, 3)
		c.Kill(t, victim)
		c.Settle(t)
		for partition := range 3 {
			if c.Leader(t, topic, partition) == victim || c.Coordinator(t, group) == victim {
				t.Errorf("node %d still has a role", victim)
			}
			write(t, c, topic, int32(partition))
		}
	})
	t.Run("next", func(t *testing.T) {
		c, leaders := kafkatest.Private(t), map[int]bool{}
		topic := c.Topic(t, 3)
		for partition := range 3 {
			leaders[c.Leader(t, topic, partition)] = true
		}
		if len(leaders) != 3 {
			t.Errorf("only the nodes %v lead", leaders)
		}
	})
}
