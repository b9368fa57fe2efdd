package simulation_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/onceward/onceward/broker/internal/simdisk"
)

// crash ends the given nodes in one instant, which is often amid the target's use of its disk.
func (s strike) crash(power bool, target *machine, all ...*machine) {
	cut := func() {
		for _, m := range all {
			m.cut(power)
		}
	}
	if s.dice.percent(50) {
		s.stir()
		target.cutAtDiskUse(1+s.dice.IntN(oneOf(s.dice, 3, 20)), cut)
	}
	cut()
	var down sync.WaitGroup
	defer down.Wait()
	var names []string
	for i, m := range all {
		pause := s.For
		if names = append(names, m.name); i > 0 {
			pause = s.dice.span(s.For/4, s.For)
		}
		down.Go(func() {
			defer m.takeDown(func() { m.crash(power) })()
			time.Sleep(pause)
		})
	}
	s.count(strings.Join(names, " "))
}

func (s strike) shuffled() []*machine {
	all := slices.Clone(s.machines)
	s.dice.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

func (s strike) kill() {
	m := s.target()
	s.crash(false, m, m)
}

func (s strike) losePower() {
	m := s.targetToLoseUnsynced()
	s.crash(true, m, m)
}

func (s strike) killAll()      { s.crash(false, s.target(), s.shuffled()...) }
func (s strike) loseAllPower() { s.crash(true, s.target(), s.shuffled()...) }

func (s strike) stopNode() {
	m := s.target()
	s.remark(m.name, "hands over")
	s.cluster.HandOver(m.id)
	defer m.takeDown(func() {
		if s.cluster.Running(m.id) {
			s.count(m.name)
			if err := m.stop(); err != nil { // as its disk may have failed
				s.remark(m.name, "stopped with "+err.Error())
			}
		}
	})()
	time.Sleep(s.For)
}

func (s strike) wipe() {
	m := s.fragile()
	defer m.takeDown(func() {
		m.crash(false)
		s.check(m.disk.Wipe())
		s.count(m.name)
	})()
	time.Sleep(s.For)
}

// damage inverts a byte of any file, of a node that runs on or is restarted.
func (s strike) damage() {
	m := s.fragile()
	if s.dice.percent(70) {
		defer m.takeDown(func() { m.crash(false) })()
		defer time.Sleep(s.For)
	}
	files, err := m.disk.Files(oneOf(s.dice, ".", "topics", "topics", "controller"))
	if s.dice.percent(50) {
		files = slices.DeleteFunc(files, func(name string) bool { return !strings.Contains(name, orders) || path.Ext(name) != ".log" })
	}
	if !s.check(err) || len(files) == 0 {
		return
	}
	name, at := oneOf(s.dice, files...), -1
	if rotted, _ := m.disk.Rot(name, func(content []byte) int { // the node may just have removed it
		if len(content) > 0 {
			at = s.dice.IntN(len(content))
		}
		return at
	}); rotted {
		s.count(fmt.Sprintf("%s, byte %d of %s", m.name, at, name))
	}
}

// spoil counts the fault only if a disk has refused something.
func (s strike) spoil(detail string, machines []*machine, begin func(*machine) (end func())) {
	var spoilt sync.WaitGroup
	var refusals int64
	for _, m := range machines {
		refusals -= m.disk.Refusals()
		spoilt.Go(func() {
			m.spoilDisk(func() {
				s.remark(m.name, "has a "+s.kind.name+": "+detail)
				defer begin(m)()
				s.stir()
				time.Sleep(s.For)
			})
		})
	}
	spoilt.Wait()
	for _, m := range machines {
		refusals += m.disk.Refusals()
	}
	if refusals > 0 {
		s.count("has ended")
	}
}

func (s strike) fillDisk() {
	room := oneOf(s.dice, 0, s.dice.Int64N(2000))
	s.spoil(fmt.Sprint("room for ", room), oneOf(s.dice, []*machine{s.target()}, s.machines), func(m *machine) func() {
		m.disk.Limit(room)
		return func() { m.disk.Limit(simdisk.Unlimited) }
	})
}

func (s strike) failDisk() {
	ops := map[string]simdisk.Op{"reads": simdisk.Read, "writes": simdisk.Write, "syncs": simdisk.Sync, "changes": simdisk.Change, "directory syncs": simdisk.SyncDir}
	what, under := oneOf(s.dice, "reads", "writes", "writes", "syncs", "syncs", "changes", "directory syncs"), oneOf(s.dice, "", "topics", "topics", "controller")
	m := s.targetToLoseUnsynced()
	if what == "reads" && s.Fragile == 0 {
		return
	} else if what == "reads" {
		m = s.fragile()
	}
	s.spoil(fmt.Sprintf("%s under %q", what, under), []*machine{m}, func(m *machine) func() {
		return m.hook(func(op simdisk.Op, name string) error {
			if op == ops[what] && strings.HasPrefix(name, under) {
				return syscall.EIO
			}
			return nil
		})
	})
}

func (s strike) lag(lag simdisk.Lag) {
	m := s.target()
	m.disk.SetLag(lag)
	defer m.disk.SetLag(simdisk.Lag{Sync: s.SyncTime})
	s.count(fmt.Sprintf("%s, %+v", m.name, lag))
	s.stir()
	time.Sleep(s.For)
}

func (s strike) slowFollower() {
	s.lag(simdisk.Lag{Fetch: s.dice.span(50*ms, 5000*ms), Sync: s.SyncTime})
}

func (s strike) slowSync() { s.lag(simdisk.Lag{Sync: s.dice.span(20*ms, 3000*ms)}) }
