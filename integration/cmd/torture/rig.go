package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/onceward/onceward/internal/history"
)

// rig is all that a run sets up and takes down.
type rig struct {
	options
	out io.Writer
	// fail ends the run.
	fail context.CancelCauseFunc

	began     time.Time
	dir       string
	ports     *portBlock
	addrs     []string
	history   *history.File
	ledgers   ledgers
	observer  *observer
	processes []*process // the brokers come first
	cables    []*cable

	faults tally
	// counts are lines for the end of the output.
	counts []string
}

func (r *rig) open(ctx context.Context) (err error) {
	r.began = time.Now()
	if r.ports, err = reservePorts(); err != nil {
		return err
	}
	if r.dir, err = os.MkdirTemp("", "onceward-torture-"); err != nil {
		return err
	}
	if r.dir, err = filepath.Abs(r.dir); err != nil {
		return err
	}
	if r.history, err = history.Create(filepath.Join(r.dir, historyFile)); err != nil {
		return err
	}
	if err := r.ledgers.create(ctx, r.options, r.dir); err != nil {
		return err
	}
	fmt.Fprintf(r.out, "working in %s\n", r.dir)
	if r.mysql != "" || r.redis != "" {
		fmt.Fprintf(r.out, "the database and the keys are named %s\n", r.ledgers.Name)
	}
	r.addrs = make([]string, nodes)
	for i := range r.addrs {
		if r.addrs[i], err = r.ports.take(); err != nil {
			return err
		}
	}
	r.observer, err = newObserver(r.addrs)
	return err
}

func (r *rig) brokers() []*process { return r.processes[:nodes] }
func (r *rig) clients() []*process { return r.processes[nodes:] }

func (r *rig) where(keep func(role) bool) []*process {
	return slices.DeleteFunc(slices.Clone(r.processes), func(p *process) bool { return !keep(p.spec.Role) })
}

// record ends the run if the history cannot take e.
func (r *rig) record(e history.Event) {
	if err := r.history.Record(e); err != nil {
		r.fail(err)
	}
}

// add sets up a process, without its cables.
func (r *rig) add(s spec) {
	number := 1 + len(r.where(func(other role) bool { return other == s.Role }))
	s.Name, s.Seed, s.Dir, s.Brokers, s.Stores = fmt.Sprintf("%s%d", s.Role, number), r.seed, r.dir, r.addrs, r.ledgers.stores
	r.processes = append(r.processes, &process{spec: s, crashed: r.fail})
}

func (r *rig) lay(network, target string) (*cable, error) {
	addr, err := r.ports.take()
	if err != nil {
		return nil, err
	}
	c := newCable(addr, network, target)
	r.cables = append(r.cables, c)
	return c, nil
}

// wire gives p a cable to each other node and to its store.
func (r *rig) wire(p *process) error {
	for i, node := range r.brokers() {
		if node == p {
			p.spec.Routes = append(p.spec.Routes, r.addrs[i])
			continue
		}
		c, err := r.lay("tcp", r.addrs[i])
		if err != nil {
			return err
		}
		p.spec.Routes, p.toNodes, node.inbound = append(p.spec.Routes, c.addr), append(p.toNodes, c), append(node.inbound, c)
	}
	var network, target string
	var route *string
	switch {
	case p.spec.Role.usesSQL() && r.mysql != "":
		config, err := mysql.ParseDSN(r.mysql)
		if err != nil {
			return err
		}
		network, target, route = config.Net, config.Addr, &p.spec.Stores.MySQLRoute
	case p.spec.Role == mailer:
		options := r.ledgers.redis.Options()
		network, target, route = options.Network, options.Addr, &p.spec.Stores.RedisRoute
	default:
		return nil
	}
	c, err := r.lay(network, target)
	if err != nil {
		return err
	}
	*route, p.toStores = c.addr, []*cable{c}
	return c.plug()
}

// assemble sets up all processes, starts the brokers and creates the topics.
func (r *rig) assemble(ctx context.Context, broker spec, clients []spec, topics ...string) error {
	broker.Role, broker.Secret = brokerRole, rand.Text()
	for broker.Node = 1; broker.Node <= nodes; broker.Node++ {
		r.add(broker)
	}
	for _, s := range clients {
		r.add(s)
	}
	for _, p := range r.processes {
		if err := r.wire(p); err != nil {
			return err
		}
	}
	if err := each(r.brokers(), (*process).start); err != nil {
		return err
	}
	for _, topic := range topics {
		if err := r.await(ctx, func(ctx context.Context) error { return r.observer.create(ctx, topic) }); err != nil {
			return err
		}
	}
	return r.await(ctx, r.observer.inSync)
}

// each does something to several processes at once.
func each(processes []*process, do func(*process) error) error {
	problems := make([]error, len(processes))
	var all sync.WaitGroup
	for i, p := range processes {
		all.Go(func() { problems[i] = do(p) })
	}
	all.Wait()
	return errors.Join(problems...)
}

func kill(p *process) error      { return p.end(syscall.SIGKILL) }
func terminate(p *process) error { return p.end(syscall.SIGTERM) }

// close ends every process and removes what the run made, but for its folder if it has failed.
func (r *rig) close(failed bool) error {
	if failed && slices.ContainsFunc(r.processes, func(p *process) bool { return p.life != nil }) {
		_ = each(r.processes, func(p *process) error { // those that have crashed take no signal
			if p.life == nil {
				return nil
			}
			return p.signal(dumpSignal)
		})
		time.Sleep(dumpTime)
	}
	if r.observer != nil {
		r.observer.Close()
	}
	problems := []error{each(r.processes, kill)}
	for _, c := range r.cables {
		c.unplug()
	}
	problems = append(problems, r.ledgers.remove())
	if r.history != nil {
		problems = append(problems, r.history.Close())
	}
	if r.ports != nil {
		problems = append(problems, r.ports.lock.Close())
	}
	if (failed || r.keep) && len(r.processes) > 0 {
		fmt.Fprintf(r.out, "the history, logs, profiles and data are kept in %s\n", r.dir)
	} else if r.dir != "" {
		problems = append(problems, os.RemoveAll(r.dir))
	}
	return errors.Join(problems...)
}

func (r *rig) printCounts() {
	if len(r.processes) == 0 {
		return
	}
	var own syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &own) // which fails only for other arguments
	cpu, took := time.Duration(own.Utime.Nano()+own.Stime.Nano()), time.Since(r.began)
	for _, p := range r.processes {
		cpu += time.Duration(p.cpu.Load())
	}
	fmt.Fprintf(r.out, "took: %v, at %.2f cores\n", took.Round(time.Second), cpu.Seconds()/took.Seconds())
	fmt.Fprintln(r.out, strings.Join(append([]string{"faults: " + r.faults.String()}, r.counts...), "\n"))
}
