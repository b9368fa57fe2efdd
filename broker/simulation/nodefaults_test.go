package simulation_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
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
