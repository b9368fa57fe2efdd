package brokertest

import (
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/broker/internal/node"
	"github.com/onceward/onceward/broker/internal/simdisk"
	"github.com/onceward/onceward/broker/internal/simnet"
)

// machine is what a node runs on. Cluster.faults guards it.
type machine struct {
	host     *simnet.Host
	disk     *simdisk.Disk
	listener net.Listener

	isolated, slow, full, failing bool
}

// ids checks node numbers, of which none means all.
func (c *Cluster) ids(nodes []int) []int32 {
	if len(nodes) == 0 {
		return c.nodes.IDs()
	}
	ids := make([]int32, len(nodes))
	for i, n := range nodes {
		if n < 1 || n > len(c.machines) {
			panic(fmt.Sprintf("brokertest: there is no node %d; they are numbered 1 to %d", n, len(c.machines)))
		}
		ids[i] = int32(n)
	}
	return ids
}

func (c *Cluster) machine(node int) *machine { return c.machines[c.ids([]int{node})[0]] }

// Kill ends a node as SIGKILL would: it says no goodbye and writes nothing
// more, but what it wrote stays, synced or not. It is down until Restart.
func (c *Cluster) Kill(node int) {
	c.faults.Lock()
	defer c.faults.Unlock()
	c.kill(c.ids([]int{node}))
}

func (c *Cluster) kill(ids []int32) {
	_ = c.nodes.Stop(ids, func(id int32) { // a node without its disk cannot end cleanly
		_ = c.machines[id].listener.Close()
		c.machines[id].disk.Detach()
	})
}

// Stop ends a node as SIGTERM would: it hands over what it leads, and syncs its
// logs. It is down until Restart.
func (c *Cluster) Stop(node int) error {
	c.faults.Lock()
	defer c.faults.Unlock()
	ids := c.ids([]int{node})
	c.nodes.HandOver(ids...)
	return c.nodes.Stop(ids, nil)
}

// PowerLoss kills the given nodes, or all if none is given, and tears what they
// had not synced: any of its sectors and directory entries may stay, and the
// rest is lost. They are down until Restart.
func (c *Cluster) PowerLoss(nodes ...int) {
	c.faults.Lock()
	defer c.faults.Unlock()
	ids := c.ids(nodes)
	c.kill(ids)
	for _, id := range ids {
		c.failure = errors.Join(c.failure, c.machines[id].disk.LosePower())
	}
}

// Restart starts those of the given nodes that are down, or all that are if
// none is given. It does not wait for them to catch up; Settle does.
func (c *Cluster) Restart(nodes ...int) error {
	c.faults.Lock()
	defer c.faults.Unlock()
	var down []int32
	for _, id := range c.ids(nodes) {
		if m := c.machines[id]; !c.nodes.Running(id) {
			m.listener, down = m.host.Up(), append(down, id)
		}
	}
	var failures []error
	for _, id := range down {
		m := c.machines[id]
		if err := c.nodes.Start(id, node.Machine{FS: m.disk.Mount(), Listener: m.listener, Dial: m.host.Dial, Tap: &c.tap}); err != nil {
			failures = append(failures, err, m.listener.Close())
		}
	}
	return errors.Join(failures...)
}

// Isolate silently drops all that passes between a node and its peers. Clients
// still reach it, and for a moment it believes that it leads.
func (c *Cluster) Isolate(node int) { c.isolate(node, simnet.Inbound|simnet.Outbound) }

// IsolateInbound is Isolate for what the peers ask of the node. It still reaches them.
func (c *Cluster) IsolateInbound(node int) { c.isolate(node, simnet.Inbound) }

// IsolateOutbound is Isolate for what the node asks of its peers. They still reach it.
func (c *Cluster) IsolateOutbound(node int) { c.isolate(node, simnet.Outbound) }

func (c *Cluster) isolate(node int, d simnet.Direction) {
	c.faults.Lock()
	defer c.faults.Unlock()
	m := c.machine(node)
	m.isolated = true
	m.host.Isolate(d)
}

// SlowFollower has a node wait before each of its fetches from a leader, so that
// writes wait for it. A delay above ReplicaLagTime costs it its place in the ISR
// of the partitions that are written to. It leads its own as fast as before.
func (c *Cluster) SlowFollower(node int, delay time.Duration) {
	c.faults.Lock()
	defer c.faults.Unlock()
	m := c.machine(node)
	m.slow = delay > 0
	m.disk.SetLag(simdisk.Lag{Fetch: delay})
}

// Heal ends all isolation and slowness, and mends full and failing disks. It
// restarts no node and repairs no damage.
func (c *Cluster) Heal() {
	c.mendDisks()
	c.faults.Lock()
	defer c.faults.Unlock()
	for _, m := range c.machines {
		m.isolated, m.slow = false, false
		m.disk.SetLag(simdisk.Lag{})
	}
	c.network.Heal()
}

// DropAcks makes the next n produce requests that succeed lose their reply:
// the batches are stored, and the connection closes. It replaces the count of
// an earlier call, so DropAcks(0) ends the fault.
func (c *Cluster) DropAcks(n int) { c.tap.toDrop.Store(int64(n)) }

// Stats counts events since the cluster started, over all nodes and restarts.
type Stats struct {
	// DuplicateBatches were sent again, recognised by sequence number, and not stored twice.
	DuplicateBatches int64
	// DuplicateRecords were in those batches.
	DuplicateRecords int64
	// DroppedAcks were lost because of DropAcks.
	DroppedAcks int64
	// DiskErrors were caused by FailDisk and FillDisk.
	DiskErrors int64
}

// Stats lets a test check that its fault happened.
func (c *Cluster) Stats() Stats {
	stats := Stats{DuplicateBatches: c.tap.batches.Load(), DuplicateRecords: c.tap.records.Load(), DroppedAcks: c.tap.dropped.Load()}
	for _, m := range c.machines {
		stats.DiskErrors += m.disk.Refusals()
	}
	return stats
}

type tap struct{ batches, records, toDrop, dropped atomic.Int64 }

func (t *tap) Duplicate(records int) {
	t.batches.Add(1)
	t.records.Add(int64(records))
}

func (t *tap) DropAck() bool {
	drop := t.toDrop.Add(-1) >= 0
	if drop {
		t.dropped.Add(1)
	}
	return drop
}
