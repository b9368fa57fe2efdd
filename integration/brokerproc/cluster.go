package brokerproc

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/onceward/onceward/integration/internal/service"
	"github.com/onceward/onceward/integration/internal/wait"
)

// Cluster is a process for each node. Node n is Nodes[n-1], at Addrs[n-1].
type Cluster struct {
	Nodes []*Process
	Addrs []string
	// Dir is shared by the nodes.
	Dir string
}

// New starts nodes on loopback with flags besides those of their place, returns
// once all are ready, and kills them when the test ends.
func New(t testing.TB, nodes int, flags ...string) *Cluster {
	t.Helper()
	c := &Cluster{Dir: t.TempDir()}
	var peers []string
	for id := 1; id <= nodes; id++ {
		c.Addrs = append(c.Addrs, service.Address(service.FreePort(t)))
		peers = append(peers, fmt.Sprint(id, "=", c.Addrs[id-1]))
	}
	for id := 1; id <= nodes; id++ {
		place := []string{"--dir", c.Dir, "--node-id", strconv.Itoa(id), "--peers", strings.Join(peers, ",")}
		c.Nodes = append(c.Nodes, launch(t, append(place, flags...)))
	}
	for _, p := range c.Nodes {
		await(t, p)
	}
	return c
}

// Run starts one process with exactly these flags, returns its addresses once it
// is ready, and kills it when the test ends.
func Run(t testing.TB, flags ...string) (*Process, []string) {
	t.Helper()
	p := launch(t, flags)
	return p, await(t, p)
}

// Restart kills p if it runs, starts it again and returns once it is ready.
func Restart(t testing.TB, p *Process) {
	t.Helper()
	p.Kill()
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	await(t, p)
}

func launch(t testing.TB, flags []string) *Process {
	t.Helper()
	p := &Process{Flags: flags, Log: t.Output()}
	t.Cleanup(p.Kill)
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

func await(t testing.TB, p *Process) []string {
	t.Helper()
	addrs, err := p.Ready(wait.Context(t))
	if err != nil {
		t.Fatal(err)
	}
	return addrs
}
