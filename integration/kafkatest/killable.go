package kafkatest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/integration/internal/must"
)

// machine runs one node: in this process, in another, or in a container.
type machine interface {
	Start() error
	Kill() error
	// Crashed returns an error if the node has ended without Kill.
	Crashed() error
}

type killable struct {
	*client

	// faults is held while nodes is in use.
	faults sync.Mutex
	nodes  []machine
}

func (k *killable) Kill(t testing.TB, node int) {
	t.Helper()
	must.Succeed(t, k.setDown(node, true))
}

func (k *killable) Restart(t testing.TB, node int) {
	t.Helper()
	must.Succeed(t, k.setDown(node, false))
}

func (k *killable) setDown(node int, down bool) error {
	if node < 1 || node > nodeCount {
		return fmt.Errorf("there is no node %d; they are numbered 1 to %d", node, nodeCount)
	}
	k.faults.Lock()
	defer k.faults.Unlock()
	k.mu.Lock()
	was := k.down[node]
	k.down[node] = down
	k.mu.Unlock()
	switch {
	case was == down:
		return nil
	case down:
		return k.nodes[node-1].Kill()
	default:
		return k.nodes[node-1].Start()
	}
}

func (k *killable) crashed() error {
	k.faults.Lock()
	defer k.faults.Unlock()
	for _, node := range k.live() {
		if err := k.nodes[node-1].Crashed(); err != nil {
			return fmt.Errorf("node %d: %w", node, err)
		}
	}
	return nil
}

func (k *killable) Settle(t testing.TB) {
	t.Helper()
	await(t, "the cluster to settle", func(ctx context.Context) error {
		must.Succeed(t, k.crashed())
		live := k.live()
		for _, node := range live {
			view, err := k.metadata(ctx, node)
			if err == nil {
				err = settled(view, live)
			}
			if err != nil {
				return fmt.Errorf("node %d: %w", node, err)
			}
		}
		return nil
	})
}

func settled(view *kmsg.MetadataResponse, live []int) error {
	for _, node := range live {
		if !slices.ContainsFunc(view.Brokers, func(b kmsg.MetadataResponseBroker) bool { return int(b.NodeID) == node }) {
			return fmt.Errorf("it does not list node %d", node)
		}
	}
	for _, topic := range view.Topics {
		for _, p := range topic.Partitions {
			astray := func(id int32) bool { return slices.Contains(live, int(id)) != slices.Contains(p.ISR, id) }
			if slices.ContainsFunc(p.Replicas, astray) {
				return fmt.Errorf("partition %d of %s has the in-sync replicas %v", p.Partition, *topic.Topic, p.ISR)
			}
		}
	}
	return nil
}

// awaitService waits for a new Kafka cluster. That creates its internal topics
// when it is first asked for a coordinator, and needs all three nodes for it.
func (k *killable) awaitService(t testing.TB) {
	t.Helper()
	k.Settle(t)
	for _, of := range []int8{ofGroup, ofTransaction} {
		await(t, "the internal topics", func(ctx context.Context) error {
			_, err := k.coordinator(ctx, of, k.prefix)
			return err
		})
	}
}
