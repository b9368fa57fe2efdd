package broker_test

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker"
	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/producer"
)

const orderLogs = "topics/" + topic + "-"

// send stores n orders through the real producer, which outlasts failovers.
func (r *rig) send(values []string, n int) []string {
	r.Helper()
	p, err := producer.New(producer.Config{Brokers: r.Addrs()})
	r.must(err)
	defer func() { r.must(p.Close()) }()
	for range n {
		value := fmt.Sprintf("%0200d", len(values))
		r.must(p.Send(r.ctx, kafka.Message{Topic: topic, Value: []byte(value)}))
		values = append(values, value)
	}
	return values
}

func (r *rig) mendDisks() {
	r.Helper()
	if r.Stats().DiskErrors == 0 {
		r.Fatal("no disk has failed")
	}
	for node := range len(r.Addrs()) {
		r.FailDisk(node+1, brokertest.DiskWrite, "", nil)
	}
}

func TestPartitionOutlivesOneFailingDisk(t *testing.T) {
	for name, c := range map[string]struct {
		op      brokertest.DiskOp
		durable bool
		files   string
	}{
		"writes":                         {brokertest.DiskWrite, true, orderLogs},
		"writes, of the Raft log too":    {brokertest.DiskWrite, true, ""},
		"syncs":                          {brokertest.DiskSync, true, orderLogs},
		"syncs of segments under NoSync": {brokertest.DiskSync, false, orderLogs},
	} {
		for i, role := range []string{"leader", "follower"} {
			t.Run(role+" fails its "+name, func(t *testing.T) {
				r := newRig(t, smallSegments, func(config *broker.Config) { config.NoSync = !c.durable })
				values := r.send(nil, 2)
				r.FailDisk((r.leader()-1+i)%3+1, c.op, c.files, syscall.EIO)
				values = r.send(values, 20)
				r.mendDisks()
				r.settle()
				r.expectLog(values...)
				r.expectReplicas(values...)
			})
		}
	}
}

func TestFullDiskPasses(t *testing.T) {
	r := newRig(t, brokertest.Durable)
	values := r.send(nil, 2)
	for node := range 3 {
		r.FailDisk(node+1, brokertest.DiskWrite, "", syscall.ENOSPC)
	}
	_, err := r.produce(r.leader(), produceRequest(-1, patience, batchOf(1, 0, "refused")))
	r.expect(err, kafka.KafkaStorageError)
	// The leader steps aside, which the controller then fails to write down.
	r.until(func() bool { return r.Stats().DiskErrors >= 5 })
	r.mendDisks()
	values = r.send(values, 2)
	r.settle()
	r.expectReplicas(values...)
}

func TestUnreadableLogIsCopiedFromAPeer(t *testing.T) {
	r := newRig(t, brokertest.Durable)
	values := r.send(nil, 2)
	r.Kill(1)
	r.FailDisk(1, brokertest.DiskRead, orderLogs, syscall.EIO)
	r.restart()
	r.mendDisks()
	r.expectReplicas(values...)
}
