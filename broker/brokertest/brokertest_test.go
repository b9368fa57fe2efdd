package brokertest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"go.uber.org/goleak"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/internal/retry"
	"github.com/onceward/onceward/producer"
)

const (
	topic = "orders"
	// patience only ends a test that hangs.
	patience = time.Minute
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a durable cluster with one partition, and a producer.
type rig struct {
	*testing.T
	*brokertest.Cluster
	ctx      context.Context
	dir      string
	producer *producer.Producer
	sent     int64
}

func newRig(t *testing.T, adjust ...func(*broker.Config)) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx}
	r.Cluster = brokertest.New(t, append(adjust, brokertest.Durable, func(c *broker.Config) { r.dir = c.Dir })...)
	r.must(r.CreateTopic(ctx, topic, 1))
	var err error
	r.producer, err = producer.New(producer.Config{Brokers: r.Addrs()})
	r.must(err)
	t.Cleanup(func() { r.must(r.producer.Close()) })
	r.send()
	r.must(r.Settle(ctx))
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) send() {
	r.Helper()
	r.must(r.producer.Send(r.ctx, kafka.Message{Topic: topic, Value: []byte("order")}))
	r.sent++
}

func (r *rig) leader() int {
	r.Helper()
	leader, err := r.Leader(r.ctx, topic, 0)
	r.must(err)
	return leader
}

func (r *rig) until(reached func(brokertest.Partition) bool) brokertest.Partition {
	r.Helper()
	for pause := retry.New(time.Millisecond, 20*time.Millisecond); ; {
		p, err := r.Partition(r.ctx, topic, 0)
		if r.must(err); reached(p) {
			return p
		}
		if pause.Wait(r.ctx) != nil {
			r.Fatalf("after %d records the partition stays at %+v", r.sent, p)
		}
	}
}

// expectWhole ends all faults, and waits for each replica to have all that was sent.
func (r *rig) expectWhole() {
	r.Helper()
	r.Heal()
	r.must(r.Restart())
	r.until(func(p brokertest.Partition) bool {
		return len(p.ISR) == 3 && p.HighWatermark == r.sent && maps.Equal(p.LogEnds, map[int]int64{1: r.sent, 2: r.sent, 3: r.sent})
	})
}

func TestClusterGoesOnWithoutALeaderOrControllerThatFails(t *testing.T) {
	for name, fault := range map[string]func(r *rig, node int){
		"kill":         func(r *rig, node int) { r.Kill(node) },
		"stop":         func(r *rig, node int) { r.must(r.Stop(node)) },
		"wipe":         func(r *rig, node int) { r.must(r.Wipe(node)) },
		"isolation":    func(r *rig, node int) { r.Isolate(node) },
		"inbound":      func(r *rig, node int) { r.IsolateInbound(node) },
		"outbound":     func(r *rig, node int) { r.IsolateOutbound(node) },
		"full disk":    func(r *rig, node int) { r.FillDisk(node) },
		"failing disk": func(r *rig, node int) { r.FailDisk(node, brokertest.DiskWrite, "", syscall.EIO) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			addrs, victim := r.Addrs(), r.leader()
			fault(r, victim)
			r.send()
			p := r.until(func(p brokertest.Partition) bool { return !slices.Contains(p.ISR, victim) })
			r.must(r.Settle(r.ctx))
			controller, err := r.Controller(r.ctx)
			if r.must(err); r.leader() == victim || controller == victim || p.LeaderEpoch == 0 {
				t.Errorf("node %d has failed, node %d is controller, and the partition is %+v", victim, controller, p)
			}
			if disk := strings.HasSuffix(name, "disk"); disk != (r.Stats().DiskErrors > 0) {
				t.Errorf("stats: %+v", r.Stats())
			}
			if r.expectWhole(); !slices.Equal(r.Addrs(), addrs) {
				t.Errorf("the addresses were %v, and are %v", addrs, r.Addrs())
			}
		})
	}
}

func TestSlowFollowerLeavesTheISRAndReturns(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(c *broker.Config) { c.ReplicaLagTime = 500 * time.Millisecond })
	slow := r.leader()%3 + 1
	r.SlowFollower(slow, time.Hour)
	r.send() // which a fetch under way may bring it
	r.send()
	p := r.until(func(p brokertest.Partition) bool { return p.HighWatermark == r.sent })
	if slices.Contains(p.ISR, slow) || p.LogEnds[slow] == r.sent {
		t.Errorf("node %d is slow, and the partition is %+v", slow, p)
	}
	r.must(r.Settle(r.ctx))
	r.expectWhole()
}

func TestDamagedSegmentIsCopiedAnew(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.send()
	r.expectWhole()
	r.Kill(2)
	if err := r.Damage(2, topic, 0, r.sent); err == nil {
		t.Error("a record that does not exist was damaged")
	}
	r.must(r.Damage(2, topic, 0, 1))
	r.expectWhole()
	if aside, err := filepath.Glob(filepath.Join(r.dir, "node-2/topics/orders-0.*/*1.tail.*.cut")); len(aside) != 1 {
		t.Errorf("set aside: %v, %v", aside, err)
	}
}

func TestUnknownPartitionIsAnError(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	if _, err := r.Partition(r.ctx, topic, 1); !errors.Is(err, kafka.UnknownTopicOrPartition) {
		t.Error(err)
	}
}

func TestDialerPassesSecurityAndMeetsFaults(t *testing.T) {
	t.Parallel()
	c := brokertest.New(t, func(c *broker.Config) { c.Security.Users = map[string]string{"billing": "sesame"} })
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	r := &rig{T: t, Cluster: c, ctx: ctx}
	r.must(c.CreateTopic(ctx, topic, 1))
	var err error
	r.producer, err = producer.New(producer.Config{Brokers: c.Addrs(), Dialer: c.Dialer()})
	r.must(err)
	defer func() { r.must(r.producer.Close()) }()
	c.DropAcks(1)
	if r.send(); c.Stats().DroppedAcks != 1 {
		t.Errorf("stats: %+v", c.Stats())
	}
	r.expectWhole()
}

func TestOnlyANodeThatStopsByItselfHasFailed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Kill(1)
	r.PowerLoss(2)
	select {
	case <-r.Failed():
		t.Fatal("a killed node counts as failed")
	default:
	}
	r.FailDisk(1, brokertest.DiskWrite, "checkpoint", syscall.EIO)
	r.must(r.Restart())
	select {
	case <-r.Failed():
	case <-r.ctx.Done():
		t.Fatal("the node goes on without its disk")
	}
	r.Kill(1)
	r.expectWhole()
}

// openFiles returns what the process has open, on systems that tell.
func openFiles(t *testing.T) (files []string) {
	names, err := filepath.Glob("/proc/self/fd/*")
	if err != nil || len(names) == 0 && runtime.GOOS == "linux" {
		t.Fatalf("cannot list open files: %v", err)
	}
	for _, name := range names {
		if target, err := os.Readlink(name); err == nil && !strings.HasPrefix(target, "anon_inode:") { // Go's own poller
			files = append(files, target)
		}
	}
	return files
}

func TestClustersRunSideBySideAndLeaveNothing(t *testing.T) {
	goroutines, files := goleak.IgnoreCurrent(), openFiles(t)
	var clusters sync.WaitGroup
	rigs := make([]*rig, 9)
	for i := range rigs {
		clusters.Go(func() {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				// So many nodes share the cores that one may be silent for a while, and still be well.
				r := newRig(t, func(c *broker.Config) { c.SessionTimeout, c.ReplicaLagTime = 10*time.Second, patience })
				rigs[i] = r
				r.PowerLoss()
				r.expectWhole()
				r.send()
				r.expectWhole()
				// The cluster closes with faults in force.
				r.Kill(i%3 + 1)
				r.Isolate(i/3%3 + 1)
				r.SlowFollower(1, time.Hour)
				r.FillDisk()
			})
		})
	}
	if clusters.Wait(); t.Failed() {
		return
	}
	goleak.VerifyNone(t, goroutines)
	if left := slices.DeleteFunc(openFiles(t), func(f string) bool { return slices.Contains(files, f) }); len(left) > 0 {
		t.Errorf("still open: %v", left)
	}
	for _, r := range rigs {
		if _, err := os.Stat(r.dir); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s is still there: %v", r.dir, err)
		}
	}
}
