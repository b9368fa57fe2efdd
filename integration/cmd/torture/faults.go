package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/onceward/onceward/internal/history"
)

// harm is one kind of fault.
type harm struct {
	name string
	// signal is sent to the victim. Without one, its cables get the condition.
	signal    syscall.Signal
	condition condition
}

var (
	signalHarms = []harm{{name: "SIGKILL", signal: syscall.SIGKILL}, {name: "SIGSTOP", signal: syscall.SIGSTOP}, {name: "SIGTERM", signal: syscall.SIGTERM}}
	cableHarms  = []harm{{name: "cut", condition: cut}, {name: "silent", condition: silent}, {name: "deaf", condition: deaf}, {name: "slow", condition: slow}}
)

// fault is a harm to some processes, for some time.
type fault struct {
	harm
	victims []*process
	// cables are those to be harmed, and kind is what they connect.
	cables []*cable
	kind   string
	// start counts from the beginning of the round.
	start, length time.Duration
}

func (f fault) String() string {
	var names []string
	for _, p := range f.victims {
		names = append(names, p.spec.Name)
	}
	return fmt.Sprintf("%s of %s for %v", f.class(), strings.Join(names, ", "), f.length.Round(time.Millisecond))
}

func (f fault) class() string { return f.kind + " " + f.name }

// inflict does the harm, waits and undoes it. It reports whether anything was hit.
func (f fault) inflict(ctx context.Context) (bool, error) {
	switch f.signal {
	case 0:
		return f.tamper(ctx), nil
	case syscall.SIGSTOP:
		err := each(f.victims, func(p *process) error { return p.signal(syscall.SIGSTOP) })
		pause(ctx, f.length)
		return true, errors.Join(err, each(f.victims, func(p *process) error { return p.signal(syscall.SIGCONT) }))
	}
	if err := each(f.victims, func(p *process) error { return p.end(f.signal) }); err != nil || !pause(ctx, f.length) {
		return true, err
	}
	return true, each(f.victims, (*process).start)
}

func (f fault) tamper(ctx context.Context) bool {
	var struck int64
	for _, c := range f.cables {
		struck -= c.struck.Load()
		c.set(f.condition)
	}
	pause(ctx, f.length)
	for _, c := range f.cables {
		c.set(whole)
		struck += c.struck.Load()
	}
	return struck > 0
}

// round inflicts the faults, and returns when all are healed. Those of one process
// take turns, since SIGTERM takes as long as it takes.
func (r *rig) round(ctx context.Context, faults []fault) {
	began := time.Now()
	healed := map[*process]chan struct{}{}
	var all sync.WaitGroup
	for _, f := range faults {
		var earlier []chan struct{}
		done := make(chan struct{})
		for _, p := range f.victims {
			if healed[p] != nil {
				earlier = append(earlier, healed[p])
			}
			healed[p] = done
		}
		all.Go(func() {
			defer close(done)
			for _, other := range earlier {
				<-other
			}
			if pause(ctx, f.start-time.Since(began)) && ctx.Err() == nil {
				r.inflict(ctx, f)
			}
		})
	}
	all.Wait()
}

func (r *rig) inflict(ctx context.Context, f fault) {
	r.record(history.Event{Kind: history.Remark, Note: f.String()})
	hit, err := f.inflict(ctx)
	if err != nil {
		r.fail(err)
	} else if hit {
		r.faults.add(f.class())
	}
	r.record(history.Event{Kind: history.Remark, Note: "healed: " + f.String()})
}

// tally counts the faults that hit something, by class.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
	total  int
}

func (t *tally) add(class string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[class]++
	t.total++
}

func (t *tally) String() string {
	var parts []string
	for _, class := range slices.Sorted(maps.Keys(t.counts)) {
		parts = append(parts, fmt.Sprintf("%s %d", class, t.counts[class]))
	}
	if len(parts) == 0 {
		return "0"
	}
	return fmt.Sprintf("%d (%s)", t.total, strings.Join(parts, ", "))
}
