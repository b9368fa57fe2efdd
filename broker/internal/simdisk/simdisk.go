// Package simdisk is a disk that can lose power. It keeps its files in a real
// directory, and remembers how to undo what has not been synced.
package simdisk

import (
	"errors"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/onceward/onceward/broker/internal/disk"
)

// ErrDetached is what a killed process gets from its disk.
var ErrDetached = errors.New("simulated disk is detached")

// Disk is safe for concurrent use.
type Disk struct {
	dir      disk.Dir
	realSync bool

	mu      sync.Mutex
	random  *rand.Rand
	mounted *mount
	fail    func(op Op, name string) error
	files   map[string]*contents
	names   []nameChange // not synced yet, oldest first
}

type nameChange struct {
	dir  string
	undo func() error
}

// New simulates a disk over dir, whose present contents count as synced.
// With realSync, syncs reach the real disk as well.
func New(dir disk.Dir, realSync bool, seed uint64) *Disk {
	return &Disk{dir: dir, realSync: realSync, random: rand.New(rand.NewPCG(seed, 0)), files: map[string]*contents{}}
}

// Mount returns the disk for a new process, and detaches it from the last.
func (d *Disk) Mount() disk.FS {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mounted = &mount{d}
	return d.mounted
}

// Op is a use of a file that can be made to fail.
type Op int

// The operations.
const (
	Read Op = iota
	Write
	Sync
)

// Fail has fail, unless it is nil, asked before each operation. Its error is the operation's.
func (d *Disk) Fail(fail func(op Op, name string) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fail = fail
}

// Detach fails all further use by the present process, as if it were killed.
// What it wrote stays, synced or not.
func (d *Disk) Detach() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mounted = nil
}

// LosePower detaches the disk and undoes what was not synced. Half of the
// time a file keeps a random part of its unsynced tail.
func (d *Disk) LosePower() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mounted = nil
	var failures []error
	for name := range d.files {
		failures = append(failures, d.revert(name))
	}
	for _, change := range slices.Backward(d.names) {
		failures = append(failures, disk.IgnoreMissing(change.undo()))
	}
	clear(d.files)
	d.names = nil
	return errors.Join(failures...)
}

func (d *Disk) path(name string) string {
	return filepath.Join(string(d.dir), filepath.FromSlash(name))
}

func (d *Disk) revert(name string) error {
	c := d.files[name]
	if c == nil || !c.dirty {
		return nil
	}
	f, err := d.dir.Open(name)
	if err != nil {
		return disk.IgnoreMissing(err)
	}
	return errors.Join(c.revert(f, d.random), f.Close())
}

// unlink forgets a file whose name is about to go, and returns how to bring it back.
func (d *Disk) unlink(name string) (restore func() error, err error) {
	if err := d.revert(name); err != nil {
		return nil, err
	}
	delete(d.files, name)
	if info, err := os.Stat(d.path(name)); err == nil && info.IsDir() {
		return func() error { return d.dir.Mkdir(name) }, nil
	}
	kept, err := disk.ReadAll(d.dir, name)
	if err != nil {
		return func() error { return nil }, disk.IgnoreMissing(err)
	}
	return func() error { return os.WriteFile(d.path(name), kept, 0o600) }, nil
}

func (d *Disk) changed(name string, undo func() error) {
	d.names = append(d.names, nameChange{path.Dir(name), undo})
}

// mount is the disk as one process sees it.
type mount struct{ disk *Disk }

func (m *mount) do(op func(d *Disk) error) error {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	if m.disk.mounted != m {
		return ErrDetached
	}
	return op(m.disk)
}

func (m *mount) Open(name string) (f disk.File, err error) {
	err = m.do(func(d *Disk) error {
		if f, err = d.dir.Open(name); err != nil {
			return err
		}
		if d.files[name] == nil {
			d.files[name] = &contents{}
		}
		f = &file{File: f, name: name, mount: m, contents: d.files[name]}
		return nil
	})
	return f, err
}

func (m *mount) Create(name string) (disk.File, error) {
	err := m.do(func(d *Disk) error {
		f, err := d.dir.Create(name)
		if err != nil {
			return err
		}
		delete(d.files, name)
		d.changed(name, func() error { return d.dir.Remove(name) })
		return f.Close()
	})
	if err != nil {
		return nil, err
	}
	return m.Open(name)
}

func (m *mount) Remove(name string) error {
	return m.do(func(d *Disk) error {
		restore, err := d.unlink(name)
		if err == nil {
			err = d.dir.Remove(name)
		}
		if err == nil {
			d.changed(name, restore)
		}
		return err
	})
}

func (m *mount) Rename(from, to string) error {
	return m.do(func(d *Disk) error {
		restore, err := d.unlink(to)
		if err == nil {
			err = d.dir.Rename(from, to)
		}
		if err == nil {
			d.files[to] = d.files[from]
			delete(d.files, from)
			d.changed(to, func() error { return errors.Join(d.dir.Rename(to, from), restore()) })
		}
		return err
	})
}

func (m *mount) Mkdir(name string) error {
	return m.do(func(d *Disk) error {
		if _, err := os.Stat(d.path(name)); err == nil {
			return nil
		}
		d.changed(name, func() error { return os.RemoveAll(d.path(name)) })
		return d.dir.Mkdir(name)
	})
}

func (m *mount) List(dir string) (names []string, err error) {
	err = m.do(func(d *Disk) error {
		names, err = d.dir.List(dir)
		return err
	})
	return names, err
}

func (m *mount) SyncDir(dir string) error {
	err := m.do(func(d *Disk) error {
		d.names = slices.DeleteFunc(d.names, func(c nameChange) bool { return c.dir == dir })
		return nil
	})
	if err == nil && m.disk.realSync {
		err = m.disk.dir.SyncDir(dir)
	}
	return err
}
