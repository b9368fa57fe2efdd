package embedded_test

import (
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/broker/internal/simdisk"
)

// warnings returns, and forgets, what has been logged above Info.
func (r *rig) warnings() string {
	synctest.Wait()
	defer r.log.Reset()
	var found strings.Builder
	for line := range strings.Lines(r.log.String()) {
		if !strings.Contains(line, "level=INFO") {
			found.WriteString(line)
		}
	}
	return found.String()
}

// bootApart starts the nodes as a person would in three terminals.
func (r *rig) bootApart(dice *rand.Rand) {
	for _, i := range dice.Perm(len(r.IDs())) {
		r.boot(r.IDs()[i])
		time.Sleep(time.Duration(dice.Int64N(int64(2 * sessionTimeout))))
	}
	r.must(r.AwaitService(r.ctx), r.CreateTopic(r.ctx, topic, 1))
	r.settle()
}

// stopApart signals each node as if it had a process of its own, all within spread.
func (r *rig) stopApart(dice *rand.Rand, spread time.Duration) {
	var stopping sync.WaitGroup
	for _, id := range r.IDs() {
		delay := time.Duration(dice.Int64N(int64(spread)))
		stopping.Go(func() {
			time.Sleep(delay)
			r.HandOver(id)
			if err := r.Stop([]int32{id}, nil); err != nil {
				r.Error(err)
			}
			r.hosts[id].Kill()
		})
	}
	stopping.Wait()
}

// forget leaves the stopped nodes with empty disks.
func (r *rig) forget(ids ...int32) {
	for _, id := range ids {
		r.disks[id] = simdisk.New(simdisk.NewMemory(), false, 0)
	}
}

func TestHealthyLifeLogsNoWarning(t *testing.T) {
	simulate(t, 0, func(r *rig) {
		dice := rand.New(rand.NewPCG(r.seed, 0))
		for life, spread := range []time.Duration{1, time.Millisecond, 10 * time.Millisecond, 30 * time.Millisecond, sessionTimeout} {
			if r.stopApart(dice, spread); life == 0 {
				r.forget(r.IDs()...)
			}
			r.bootApart(dice)
		}
		if warnings := r.warnings(); warnings != "" {
			r.Error(warnings)
		}
	})
}

func TestTroubleWithAPeerIsWarnedOf(t *testing.T) {
	for name, c := range map[string]struct {
		trouble func(r *rig)
		within  time.Duration
		want    string
	}{
		"it dies": {func(r *rig) { r.cutPower(3) }, sessionTimeout, "fencing a node that does not answer"},
		"it does not come back": {func(r *rig) {
			r.cutPower(r.IDs()...)
			r.boot(1, 2)
		}, 11 * sessionTimeout, "a peer has not answered since this node started"},
		"it never comes": {func(r *rig) {
			r.cutPower(r.IDs()...)
			r.forget(r.IDs()...)
			r.boot(1, 2)
		}, 11 * sessionTimeout, "waiting for a peer's copy of the metadata"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, -1, func(r *rig) {
				c.trouble(r)
				time.Sleep(c.within) // of simulated time
				if warnings := r.warnings(); !strings.Contains(warnings, c.want) {
					r.Errorf("the warnings are %q", warnings)
				}
			})
		})
	}
}
