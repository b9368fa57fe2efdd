package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/broker/internal/memnet"
	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/history"
	"github.com/onceward/onceward/producer"
)

// job is a kind of client program.
type job struct {
	// work returns nil once it is done, or when its context ends.
	work func(*life) error
	// group is empty for a program that consumes nothing.
	group                                      string
	sendsOrders, transactional, commitsPlainly bool
}

// role is one instance of a program, across its restarts.
type role struct {
	job
	world   *world
	ctx     context.Context
	name    string
	guest   bool
	backlog backlog
	// done is closed once a life has finished the work.
	done chan struct{}

	mu      sync.Mutex
	lives   int
	current *life
	retired bool
	thawsAt time.Time
}

// life is one run of a role's program.
type life struct {
	*world
	role   *role
	name   string
	dice   dice
	host   *memnet.Host
	dialer *kafka.Dialer

	ctx  context.Context
	quit context.CancelFunc
	// crashed stops all that the life does to the world outside the network.
	crashed atomic.Bool
	member  atomic.Pointer[consumer.Consumer]
	ended   chan struct{}
}

func (w *world) startClients(ctx context.Context) {
	for _, kind := range []struct {
		name  string
		count int
		job   job
	}{
		{"producer", w.Producers, job{work: (*life).produce, sendsOrders: true}},
		{"transactor", w.Transactors, job{work: (*life).transact, sendsOrders: true, transactional: true}},
		{"stockist", w.Stockists, job{work: (*life).keepStock}},
		{"operator", w.Operators, job{work: (*life).operate}},
		{"biller", w.Billers, job{work: (*life).bill, group: billing, commitsPlainly: true}},
		{"auditor", w.Auditors, job{work: (*life).audit, group: auditing, commitsPlainly: true}},
		{"shipper", w.Shippers, job{work: (*life).ship, group: shipping, transactional: true}},
		{"observer", min(1, w.Billers+w.Auditors), job{work: (*life).observe}},
	} {
		for i := range kind.count {
			r := &role{job: kind.job, world: w, ctx: ctx, name: fmt.Sprint(kind.name, i+1), done: make(chan struct{})}
			w.roles = append(w.roles, r)
			r.spawn()
		}
	}
}

// visitor returns a further member of r's group.
func (r *role) visitor() *role {
	return &role{job: r.job, world: r.world, ctx: r.ctx, name: fmt.Sprint("visitor", r.world.streams.Add(1)), guest: true}
}

// owns reports whether a host is one of the role's lives.
func (r *role) owns(host string) bool { return strings.HasPrefix(host, r.name+".") }

func (r *role) spawn() *life {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.retired {
		return nil
	}
	r.lives++
	w := r.world
	l := &life{world: w, role: r, name: fmt.Sprint(r.name, ".", r.lives), dice: w.dice(), ended: make(chan struct{})}
	l.host = w.network.Boot(l.name)
	l.dialer = &kafka.Dialer{ClientID: l.name, DialFunc: l.host.Dial}
	l.ctx, l.quit = context.WithCancel(r.ctx)
	r.current = l
	w.processes.Go(l.live)
	return l
}

// live restarts a program that was fenced, which even a late request of its
// predecessor can do. No other fault may end it.
func (l *life) live() {
	r := l.role
	err := r.work(l)
	stopped := l.ctx.Err() != nil
	l.quit()
	l.host.Kill()
	close(l.ended)
	if l.crashed.Load() {
		return
	}
	l.remark(l.name, fmt.Sprint("ends with ", err))
	fenced := errors.Is(err, producer.ErrFenced) || errors.Is(err, kafka.FencedInstanceID)
	if err != nil && !fenced && !stopped {
		l.check(fmt.Errorf("%s gave up: %w", l.name, err))
	}
	r.mu.Lock()
	current := r.current == l
	if current {
		r.current = nil
	}
	r.mu.Unlock()
	if current && err == nil {
		close(r.done)
	} else if current && fenced {
		time.Sleep(100 * ms)
		r.spawn()
	}
}

// withdraw returns the present life, if any, and leaves it to the caller to end and replace.
func (r *role) withdraw() *life {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.current
	r.current = nil
	return l
}

// retire stops the role for good.
func (r *role) retire() {
	r.mu.Lock()
	r.retired = true
	r.mu.Unlock()
	if l := r.withdraw(); l != nil {
		l.stop()
	}
}

func (l *life) stop() {
	l.quit()
	<-l.ended
}

func (l *life) crash(power bool) {
	if l.crashed.Store(true); power {
		l.host.Vanish()
	} else {
		l.host.Kill()
	}
	l.quit()
}

// freeze holds up the role's handlers, whatever their context says.
func (r *role) freeze(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.thawsAt = time.Now().Add(d)
}

func (r *role) thaw() {
	r.mu.Lock()
	at := r.thawsAt
	r.mu.Unlock()
	time.Sleep(time.Until(at))
}

func (l *life) record(e history.Event) {
	e.Client = l.name
	l.history.Record(e)
}
