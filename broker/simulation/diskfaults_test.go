package simulation_test

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/onceward/onceward/broker/internal/disk"
	"github.com/onceward/onceward/broker/internal/simdisk"
	"github.com/onceward/onceward/internal/record"
)

// tamper takes the fragile node down, and changes its files for good.
func (s strike) tamper(change func(m *machine) (detail string, err error)) {
	m := s.fragile()
	defer m.takeDown(func() {
		m.crash(s.dice.percent(30))
		detail, err := change(m)
		if s.check(err) && detail != "" {
			s.count(m.name + ", " + detail)
		}
	})()
	time.Sleep(s.For)
}

func (s strike) wipe() {
	s.tamper(func(m *machine) (string, error) { return "all files", m.disk.Wipe() })
}

// anyFile favours segments, and among them the newest. It returns "" if there is none.
func (s strike) anyFile(m *machine) string {
	files, err := m.disk.Files(oneOf(s.dice, ".", "topics", "topics", "controller"))
	if slices.ContainsFunc(s.faults, func(f fault) bool { return f.kind.name == lostFile }) { // which only the checkpoint can reveal
		files = slices.DeleteFunc(files, func(name string) bool { return name == "checkpoint" })
	}
	if s.dice.percent(40) {
		files = slices.DeleteFunc(files, func(name string) bool { return !strings.Contains(name, orders) })
	}
	if s.dice.percent(60) {
		files = slices.DeleteFunc(files, func(name string) bool { return path.Ext(name) != ".log" })
	}
	if !s.check(err) || len(files) == 0 {
		return ""
	}
	return oneOf(s.dice, oneOf(s.dice, files...), files[len(files)-1])
}

// anyPlace favours the start of a batch, where Kafka's checksum leaves out the offset, length and epoch.
func (s strike) anyPlace(content []byte) int {
	const unchecked = 16
	if len(content) == 0 {
		return -1
	}
	at := s.dice.IntN(len(content))
	for rest, aimed := content[min(disk.Overhead, len(content)):], s.dice.percent(50); aimed; {
		_, after, err := record.Split(rest)
		if err != nil {
			break
		}
		at, rest, aimed = len(content)-len(rest)+s.dice.IntN(unchecked), after, s.dice.percent(85)
	}
	return at
}

// damage inverts a byte, of a node that runs on or is restarted.
func (s strike) damage() {
	rot := func(m *machine) (detail string, err error) {
		if name := s.anyFile(m); name != "" {
			_, err = m.disk.Rot(name, func(content []byte) int {
				at := s.anyPlace(content)
				if at >= 0 {
					detail = fmt.Sprintf("byte %d of the %d in %s", at, len(content), name)
				}
				return at
			})
		}
		return detail, disk.IgnoreMissing(err)
	}
	if s.dice.percent(70) {
		s.tamper(rot)
	} else if detail, err := rot(s.fragile()); s.check(err) && detail != "" {
		s.count(s.fragile().name + ", running, " + detail)
	}
}

// loseFile deletes a file, or cuts it short, once its node has stopped cleanly. What
// vanishes of the writes since the last checkpoint cannot be told from a torn write.
func (s strike) loseFile() {
	m := s.fragile()
	defer m.takeDown(func() {
		if !s.cluster.Running(m.id) || m.stop() != nil || !s.check(m.disk.LosePower()) { // after which the disk keeps nothing to undo
			return
		}
		if name := s.anyFile(m); name != "" {
			s.check(s.shorten(m, name))
		}
	})()
	time.Sleep(s.For)
}

func (s strike) shorten(m *machine, name string) error {
	content, err := disk.ReadAll(m.medium, name)
	if err = errors.Join(err, m.medium.Remove(name)); err != nil || s.dice.percent(50) {
		s.count(m.name + ", all of " + name)
		return err
	}
	content = content[:max(0, s.anyPlace(content))]
	s.count(fmt.Sprintf("%s, all but %d bytes of %s", m.name, len(content), name))
	f, err := m.medium.Create(name)
	if err == nil {
		_, err = f.WriteAt(content, 0)
	}
	return err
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
