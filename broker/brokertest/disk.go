package brokertest

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/simdisk"
	"github.com/onceward/onceward/internal/record"
)

// DiskOp is a use of a file.
type DiskOp int

// The operations that FailDisk can fail.
const (
	DiskRead DiskOp = iota
	DiskWrite
	DiskSync
)

func (op DiskOp) simulated() simdisk.Op {
	switch op {
	case DiskRead:
		return simdisk.Read
	case DiskWrite:
		return simdisk.Write
	case DiskSync:
		return simdisk.Sync
	}
	panic(fmt.Sprintf("brokertest: there is no DiskOp %d; use DiskRead, DiskWrite or DiskSync", op))
}

// FailDisk makes an operation fail with err, such as syscall.EIO, on those of
// a node's files whose path within its folder starts with prefix. It replaces
// the node's earlier fault, and a nil err ends that.
func (c *Cluster) FailDisk(node int, op DiskOp, prefix string, err error) {
	c.faults.Lock()
	defer c.faults.Unlock()
	m, failing := c.machine(node), op.simulated()
	m.failing = err != nil
	m.disk.Fail(func(tried simdisk.Op, name string) error {
		if tried != failing || !strings.HasPrefix(name, prefix) {
			return nil
		}
		return err
	})
}

// FillDisk leaves no room on the disks of the given nodes, or of all if none is
// given, but for what they free. Writes are cut short with ENOSPC until Heal.
func (c *Cluster) FillDisk(nodes ...int) {
	c.faults.Lock()
	defer c.faults.Unlock()
	for _, id := range c.ids(nodes) {
		c.machines[id].full = true
		c.machines[id].disk.Limit(0)
	}
}

func (c *Cluster) mendDisks() {
	c.faults.Lock()
	defer c.faults.Unlock()
	for _, m := range c.machines {
		m.full, m.failing = false, false
		m.disk.Limit(simdisk.Unlimited)
		m.disk.Fail(nil)
	}
}

// Damage inverts a byte of the batch that holds an offset, in one node's copy of
// a partition. The node may be up or down, and finds out when it next reads the batch.
func (c *Cluster) Damage(node int, topic string, partition int, offset int64) error {
	d := c.machine(node).disk
	files, err := d.Files("topics")
	logDir := regexp.MustCompile(fmt.Sprintf(`^topics/%s-%d\.[0-9a-f]{32}$`, regexp.QuoteMeta(fmt.Sprintf("%.100s", topic)), partition))
	var done bool
	for i := 0; i < len(files) && err == nil && !done; i++ {
		if logDir.MatchString(path.Dir(files[i])) && path.Ext(files[i]) == ".log" {
			done, err = d.Rot(files[i], func(segment []byte) int { return lastByteOf(segment, offset) })
		}
	}
	if err == nil && !done {
		return fmt.Errorf("node %d does not hold offset %d of partition %d of %q", node, offset, partition, topic)
	}
	return err
}

// lastByteOf returns where in a segment the batch that holds offset ends, or -1.
func lastByteOf(segment []byte, offset int64) int {
	for rest := segment[min(disk.Overhead, len(segment)):]; ; {
		b, after, err := record.Split(rest)
		if err != nil || b.BaseOffset() > offset {
			return -1
		}
		if rest = after; offset < b.EndOffset() {
			return len(segment) - len(rest) - 1
		}
	}
}

// Wipe kills a node and empties its folder, as if its disk were replaced. It is down until Restart.
func (c *Cluster) Wipe(node int) error {
	c.faults.Lock()
	defer c.faults.Unlock()
	c.kill(c.ids([]int{node}))
	return c.machine(node).disk.Wipe()
}
