package embedded_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/controller"
	"github.com/onceward/onceward/broker/internal/embedded"
	"github.com/onceward/onceward/broker/internal/memnet"
	"github.com/onceward/onceward/broker/internal/node"
	"github.com/onceward/onceward/broker/internal/quorum"
	"github.com/onceward/onceward/broker/internal/simdisk"
	"github.com/onceward/onceward/internal/wire"
)

const (
	topic          = "orders"
	sessionTimeout = 3 * time.Second
)

// rig is three nodes in memory and in simulated time, with a topic of one partition.
type rig struct {
	*testing.T
	*embedded.Cluster
	ctx     context.Context
	seed    uint64
	log     bytes.Buffer
	network *memnet.Network
	client  *memnet.Host
	hosts   map[int32]*memnet.Host
	disks   map[int32]*simdisk.Disk
}

func simulate(t *testing.T, preferredLeaderDelay time.Duration, play func(*rig)) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		r := &rig{T: t, ctx: ctx, seed: seed, network: memnet.New(time.Millisecond, seed), hosts: map[int32]*memnet.Host{}, disks: map[int32]*simdisk.Disk{}}
		r.client = r.network.Boot("client:1")
		var err error
		r.Cluster, err = embedded.Simulate(embedded.Config{
			Listen: []string{addrOf(1), addrOf(2), addrOf(3)}, PreferredLeaderDelay: preferredLeaderDelay, Logger: slog.New(slog.NewTextHandler(io.MultiWriter(t.Output(), &r.log), nil)),
		}, r.client.Dial)
		r.must(err)
		defer func() { r.must(r.Close()) }()
		r.SnapshotEntries = 8
		for _, id := range r.IDs() {
			r.disks[id] = simdisk.New(simdisk.NewMemory(), false, seed+uint64(id))
		}
		r.boot(r.IDs()...)
		r.must(r.AwaitService(ctx), r.CreateTopic(ctx, topic, 1))
		r.settle()
		play(r)
	})
}

func addrOf(id int32) string { return fmt.Sprintf("127.0.0.%d:9092", id) }

func (r *rig) must(errs ...error) {
	r.Helper()
	if err := errors.Join(errs...); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) boot(ids ...int32) {
	r.Helper()
	for _, id := range ids {
		r.hosts[id] = r.network.Boot(addrOf(id))
		r.must(r.Start(id, node.Machine{FS: r.disks[id].Mount(), Listener: r.hosts[id], Dial: r.hosts[id].Dial}))
	}
}

func (r *rig) cutPower(ids ...int32) {
	_ = r.Stop(ids, func(id int32) { // a node without its disk cannot end cleanly
		r.hosts[id].Kill()
		r.must(r.disks[id].LosePower())
	})
}

func (r *rig) running() []int32 {
	return slices.DeleteFunc(r.IDs(), func(id int32) bool { return !r.Running(id) })
}

// await returns a view once those of all running nodes are fit.
func (r *rig) await(fit func(*quorum.View) bool) (last *quorum.View) {
	r.Helper()
	r.must(r.Await(r.ctx, r.running, func(view *quorum.View) bool {
		last = view
		return view.Topics[topic] != nil && fit(view)
	}))
	return last
}

// settle waits until the running nodes, and no others, are in every ISR.
func (r *rig) settle() *quorum.View {
	r.Helper()
	return r.await(func(view *quorum.View) bool {
		for _, p := range view.Partitions() {
			if !slices.Equal(slices.Sorted(slices.Values(p.ISR)), r.running()) {
				return false
			}
		}
		return r.Running(view.Controller)
	})
}

func partitionIn(view *quorum.View) *controller.Partition { return &view.Topics[topic].Partitions[0] }

func (r *rig) dial(id int32) *wire.Conn {
	r.Helper()
	conn, err := wire.Dial(r.ctx, &kafka.Dialer{DialFunc: r.client.Dial}, addrOf(id))
	r.must(err)
	r.Cleanup(conn.Close)
	return conn
}

func ask[R kmsg.Response](r *rig, id int32, version int16, req kmsg.Request) R {
	r.Helper()
	resp, err := r.dial(id).Request(r.ctx, wire.Pin(req, version))
	r.must(err)
	return resp.(R)
}
