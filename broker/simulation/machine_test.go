package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/memnet"
	"github.com/onceward/onceward/broker/internal/node"
	"github.com/onceward/onceward/broker/internal/quorum"
	"github.com/onceward/onceward/broker/internal/simdisk"
)

// turn is a lock for which a goroutine can wait while simulated time passes.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take() (release func()) {
	t <- struct{}{}
	return func() { <-t }
}

// machine runs a node, and restarts it once no fault keeps it down.
type machine struct {
	world *world
	id    int32
	name  string
	disk  *simdisk.Disk
	// medium is what the disk keeps its files on.
	medium disk.FS

	turn  turn
	downs int
	// shaky is set for a run of the node that may give up: it met a bad disk before it had registered, or has been cut off.
	shaky atomic.Bool

	mu      sync.Mutex
	host    *memnet.Host
	hooks   []*diskHook
	badDisk int
}

type diskHook func(op simdisk.Op, name string) error

func newMachine(w *world, id int32) *machine {
	m := &machine{world: w, id: id, name: fmt.Sprintf("node-%d:9092", id), turn: newTurn(), medium: simdisk.NewMemory()}
	m.disk = simdisk.New(m.medium, false, w.dice().Uint64())
	m.disk.SetLag(simdisk.Lag{Sync: w.SyncTime})
	m.disk.Fail(func(op simdisk.Op, name string) (err error) {
		m.mu.Lock()
		hooks := m.hooks
		m.mu.Unlock()
		for _, hook := range hooks {
			err = errors.Join(err, (*hook)(op, name))
		}
		return err
	})
	return m
}

// hook has each use of the disk go through h, until the returned function is called.
func (m *machine) hook(h diskHook) (remove func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hooks = append(slices.Clone(m.hooks), &h)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.hooks = slices.DeleteFunc(slices.Clone(m.hooks), func(other *diskHook) bool { return other == &h })
	}
}

// start needs the turn, once faults have begun.
func (m *machine) start() {
	w := m.world
	if m.downs > 0 || w.cluster.Running(m.id) {
		return
	}
	host := w.network.Boot(m.name)
	m.mu.Lock()
	m.host = host
	m.shaky.Store(m.badDisk > 0)
	m.mu.Unlock()
	w.remark(m.name, "starts")
	err := w.cluster.Start(m.id, node.Machine{FS: m.disk.Mount(), Listener: host, Dial: host.Dial, Tap: &w.tap})
	if err != nil {
		if host.Kill(); m.shaky.Load() {
			w.remark(m.name, "cannot start: "+err.Error())
		} else {
			w.check(err)
		}
	}
}

// cut takes the network and the disk from the node in one instant.
func (m *machine) cut(power bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.shaky.Store(true)
	if m.disk.Detach(); power {
		m.host.Vanish()
	} else {
		m.host.Kill()
	}
}

// failure returns why the node has stopped by itself, if it has.
func (m *machine) failure() error {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	err := m.world.cluster.Await(ended, func() []int32 { return []int32{m.id} }, func(*quorum.View) bool { return true })
	if errors.Is(err, context.Canceled) || !m.world.cluster.Running(m.id) {
		return nil
	}
	return err
}

// takeDown ends the node by way of end, and keeps it down until the returned function is called.
func (m *machine) takeDown(end func()) (release func()) {
	defer m.turn.take()()
	if err := m.failure(); !m.shaky.Load() {
		m.world.check(err)
	}
	m.downs++
	end()
	return func() {
		defer m.turn.take()()
		m.downs--
		m.start()
	}
}

func (m *machine) stop() error { return m.world.cluster.Stop([]int32{m.id}, nil) }

func (m *machine) crash(power bool) {
	_ = m.world.cluster.Stop([]int32{m.id}, func(int32) { m.cut(power) }) // a node without its disk cannot end cleanly
	if power {
		m.cut(true) // if it was down already
		m.world.check(m.disk.LosePower())
	}
}

// spoilDisk lasts as long as during. A node that could not start meanwhile is then started again.
func (m *machine) spoilDisk(during func()) {
	m.mu.Lock()
	m.badDisk++
	if n := m.world.cluster.Node(m.id); n != nil && !n.In(n.View().Image) {
		m.shaky.Store(true)
	}
	m.mu.Unlock()
	during()
	m.mu.Lock()
	m.badDisk--
	m.mu.Unlock()
	time.Sleep(ms) // for a node that is giving up

	defer m.turn.take()()
	if m.shaky.Load() && m.failure() != nil {
		m.world.remark(m.name, fmt.Sprint("had given up: ", m.stop()))
	}
	m.start()
}

// cutAtDiskUse cuts the node off just before its n'th change to the disk from now, if that comes soon.
func (m *machine) cutAtDiskUse(n int, also func()) {
	reached := make(chan struct{})
	var mu sync.Mutex
	defer m.hook(func(op simdisk.Op, name string) error {
		mu.Lock()
		defer mu.Unlock()
		if op != simdisk.Read {
			if n--; n == 0 {
				m.world.remark(m.name, "is cut off as it changes "+name)
				also()
				close(reached)
			}
		}
		return nil
	})()
	select {
	case <-reached:
	case <-time.After(300 * ms):
	}
}
