package kafkatest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/internal/wait"
)

// client is a Cluster. It speaks through franz-go, so that it shares no mistake
// with the clients under test, and asks single nodes, so that nothing is cached.
type client struct {
	addrs  []string
	seeds  []*kgo.Broker
	prefix string

	mu      sync.Mutex
	names   int
	turn    int
	created []string
	down    [nodeCount + 1]bool
}

func connect(t testing.TB, addrs []string) *client {
	t.Helper()
	// Later versions name groups in lists, and topics by id.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.FindCoordinator.Int16(), 3)
	versions.SetMaxKeyVersion(kmsg.OffsetFetch.Int16(), 7)
	versions.SetMaxKeyVersion(kmsg.DeleteTopics.Int16(), 5)
	conn, err := kgo.NewClient(kgo.SeedBrokers(addrs...), kgo.MaxVersions(versions), kgo.DisableClientMetrics())
	must.Succeed(t, err)
	t.Cleanup(conn.Close)
	return &client{addrs: addrs, seeds: conn.SeedBrokers(), prefix: "test-" + strings.ToLower(rand.Text()[:12])}
}

func (c *client) Addrs() []string { return slices.Clone(c.addrs) }

func (c *client) Name(testing.TB) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.names++
	return fmt.Sprintf("%s-%03d", c.prefix, c.names)
}

func (c *client) node(node int) *kgo.Broker { return c.seeds[node-1] }

func (c *client) live() (nodes []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for node := 1; node <= nodeCount; node++ {
		if !c.down[node] {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// nextNode takes the nodes in turn, so that a repeated request passes one that is down.
func (c *client) nextNode() *kgo.Broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turn++
	return c.seeds[c.turn%nodeCount]
}

// await is wait.For, but fails at once on a refusal that time does not cure.
func await(t testing.TB, what string, check func(ctx context.Context) error) {
	t.Helper()
	wait.For(t, what, func(ctx context.Context) error {
		err := check(ctx)
		if refusal, ok := errors.AsType[*kerr.Error](err); ok && !refusal.Retriable {
			t.Fatalf("waiting for %s: %v", what, err)
		}
		return err
	})
}

// agreed returns the live node that every live node names.
func (c *client) agreed(ask func(node int) (named int32, err error)) (int, error) {
	live, first := c.live(), 0
	for _, node := range live {
		named, err := ask(node)
		if err != nil {
			return 0, fmt.Errorf("node %d: %w", node, err)
		}
		if !slices.Contains(live, int(named)) || first != 0 && first != int(named) {
			return 0, fmt.Errorf("node %d names node %d, which is down or disputed", node, named)
		}
		first = int(named)
	}
	if first == 0 {
		return 0, errors.New("every node is down")
	}
	return first, nil
}

// metadata describes the given topics, or all, as one node knows them.
func (c *client) metadata(ctx context.Context, node int, topics ...string) (*kmsg.MetadataResponse, error) {
	req := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return req.RequestWith(ctx, c.node(node))
}

func (c *client) Leader(t testing.TB, topic string, partition int) (leader int) {
	t.Helper()
	await(t, fmt.Sprintf("a leader of partition %d of %s", partition, topic), func(ctx context.Context) (err error) {
		leader, err = c.leader(ctx, topic, partition)
		return err
	})
	return leader
}

func (c *client) leader(ctx context.Context, topic string, partition int) (int, error) {
	leader, err := c.agreed(func(node int) (int32, error) {
		resp, err := c.metadata(ctx, node, topic)
		if err != nil {
			return 0, err
		}
		for _, p := range resp.Topics[0].Partitions {
			if int(p.Partition) == partition {
				return p.Leader, nil
			}
		}
		return 0, kerr.UnknownTopicOrPartition
	})
	if err != nil {
		return 0, err
	}
	latest := kmsg.NewListOffsetsRequestTopicPartition()
	latest.Partition, latest.Timestamp = int32(partition), -1
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{latest}}}
	resp, err := req.RequestWith(ctx, c.node(leader))
	if err != nil {
		return 0, err
	}
	return leader, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}
