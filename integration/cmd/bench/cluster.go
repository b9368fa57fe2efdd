package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/integration/brokerproc"
	"github.com/onceward/onceward/integration/internal/service"
)

const nodeCount = 3

// node is a broker's process, ours or Kafka's.
type node interface {
	Start() error
	Kill() error
	// Crashed returns an error if the node has ended without Kill.
	Crashed() error
	Pid() int
}

// cluster is three nodes, each in a process of its own.
type cluster struct {
	dir   string
	ports []int
	addrs []string
	nodes []node
	admin *kgo.Client
}

// newCluster has no nodes yet. stop is called after the row at the latest.
func (r *rig) newCluster() (c *cluster, err error) {
	c = &cluster{}
	if c.ports, err = findPorts(); err != nil {
		return nil, err
	}
	for _, port := range c.ports {
		c.addrs = append(c.addrs, service.Address(port))
	}
	if c.dir, err = os.MkdirTemp(r.dir, "cluster"); err != nil {
		return nil, err
	}
	r.afterRow(c.stop)
	return c, nil
}

func findPorts() (ports []int, err error) {
	ports = make([]int, nodeCount)
	for i := range ports {
		if ports[i], err = service.FindPort(); err != nil {
			return nil, err
		}
	}
	return ports, nil
}

// start returns once every node takes connections.
func (c *cluster) start(ctx context.Context) (err error) {
	for _, n := range c.nodes {
		if err := n.Start(); err != nil {
			return err
		}
	}
	err = await(ctx, c.crashed, func() (err error) {
		for _, addr := range c.addrs {
			err = errors.Join(err, listens(ctx, addr))
		}
		return err
	})
	if err == nil {
		c.admin, err = franz(c.addrs)
	}
	return err
}

func (c *cluster) crashed() (err error) {
	for _, n := range c.nodes {
		err = errors.Join(err, n.Crashed())
	}
	return err
}

// stop may be repeated.
func (c *cluster) stop() (err error) {
	if c.admin != nil {
		c.admin.Close()
	}
	for _, n := range c.nodes {
		err = errors.Join(err, n.Kill())
	}
	c.admin, c.nodes = nil, nil
	return errors.Join(err, os.RemoveAll(c.dir))
}

// franz returns a client that does not compress, as ours does not, and that
// does not sit out long pauses while a new topic or cluster gets ready.
func franz(addrs []string, options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(addrs...), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(10 * time.Millisecond), kgo.UnknownTopicRetries(-1),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return time.Duration(min(tries*tries, 100)) * time.Millisecond }),
	}, options...)...)
}

// ourNode is "onceward broker".
type ourNode struct {
	*brokerproc.Process
	log      *os.File
	profiled bool
}

// layOurs prepares our nodes. If profile is set, they write profiles when they are stopped.
func (r *rig) layOurs(sync bool, profile string) (*cluster, error) {
	program, err := brokerproc.Build()
	if profile != "" {
		program, err = os.Executable()
	}
	if err != nil {
		return nil, err
	}
	c, err := r.newCluster()
	if err != nil {
		return nil, err
	}
	var peers []string
	for i, addr := range c.addrs {
		peers = append(peers, fmt.Sprint(i+1, "=", addr))
	}
	for i := range nodeCount {
		id := strconv.Itoa(i + 1)
		flags := []string{"--dir", c.dir, "--node-id", id, "--peers", strings.Join(peers, ","), fmt.Sprint("--no-sync=", !sync)}
		if profile != "" {
			flags = append(flags, "--profile", profile+".node"+id)
		}
		log, err := os.CreateTemp(r.dir, "node")
		if err != nil {
			return nil, err
		}
		c.nodes = append(c.nodes, ourNode{&brokerproc.Process{Program: program, Flags: flags, Log: log}, log, profile != ""})
	}
	return c, nil
}

func (r *rig) startOurs(ctx context.Context, sync bool) (*cluster, error) {
	c, err := r.layOurs(sync, "")
	if err != nil {
		return nil, err
	}
	return c, c.start(ctx)
}

func (n ourNode) Kill() (err error) {
	if n.profiled && n.Exited() != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		err = n.Terminate(ctx)
	}
	n.Process.Kill()
	return errors.Join(err, n.log.Close())
}

func (n ourNode) Crashed() error {
	select {
	case <-n.Exited():
		log, _ := os.ReadFile(n.log.Name())
		return fmt.Errorf("a node stopped:\n%s", log)
	default:
		return nil
	}
}
