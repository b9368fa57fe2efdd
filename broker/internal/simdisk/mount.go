package simdisk

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/onceward/onceward/broker/internal/disk"
)

// mount is the disk as one process sees it.
type mount struct{ disk *Disk }

func (m *mount) BeforeFetch(ctx context.Context) {
	m.disk.wait(ctx, func(l Lag) time.Duration { return l.Fetch })
}

func (m *mount) BeforeSync(ctx context.Context) {
	m.disk.wait(ctx, func(l Lag) time.Duration { return l.Sync })
}

func (m *mount) do(act func(d *Disk) error) error {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	if m.disk.mounted != m {
		return ErrDetached
	}
	return act(m.disk)
}

// try is do for an operation that Fail is asked about.
func (m *mount) try(op Op, name string, act func(d *Disk) error) error {
	var fail func(Op, string) error
	err := m.do(func(d *Disk) error {
		if fail = d.fail; fail == nil {
			return act(d)
		}
		return nil
	})
	if fail == nil {
		return err
	}
	if err := fail(op, name); err != nil {
		return m.disk.refuse(err)
	}
	return m.do(act)
}

func (m *mount) Open(name string) (f disk.File, err error) {
	err = m.do(func(d *Disk) error {
		if f, err = d.medium.Open(name); err == nil {
			f = &file{File: f, name: name, mount: m, inode: d.inode(name)}
		}
		return err
	})
	return f, err
}

func (m *mount) Create(name string) (f disk.File, err error) {
	err = m.try(Change, name, func(d *Disk) error {
		if d.room == 0 {
			return d.noRoom("create", name)
		}
		if f, err = d.medium.Create(name); err == nil {
			made := &inode{}
			d.record(binding{name, nil, made})
			f = &file{File: f, name: name, mount: m, inode: made}
		}
		return err
	})
	return f, err
}

func (m *mount) Remove(name string) error {
	return m.try(Change, name, func(d *Disk) error {
		gone, err := d.unlink(name, func() error { return d.medium.Remove(name) })
		if err == nil {
			d.record(binding{name, gone, nil})
		}
		return err
	})
}

func (m *mount) Rename(from, to string) error {
	return m.try(Change, to, func(d *Disk) error {
		gone, err := d.unlink(to, func() error { return d.medium.Rename(from, to) })
		if err == nil {
			moved := d.inode(from)
			d.record(binding{from, moved, nil}, binding{to, gone, moved})
		}
		return err
	})
}

func (m *mount) Mkdir(name string) error {
	return m.try(Change, name, func(d *Disk) error {
		siblings, err := d.medium.List(path.Dir(name))
		if err != nil || slices.Contains(siblings, path.Base(name)) {
			return err
		}
		if d.room == 0 {
			return d.noRoom("mkdir", name)
		}
		if err = d.medium.Mkdir(name); err == nil {
			d.record(binding{name, nil, &inode{dir: true}})
		}
		return err
	})
}

func (m *mount) List(dir string) (names []string, err error) {
	err = m.do(func(d *Disk) error {
		names, err = d.medium.List(dir)
		return err
	})
	return names, err
}

func (m *mount) SyncDir(dir string) error {
	err := m.try(SyncDir, dir, func(d *Disk) error {
		d.changes = slices.DeleteFunc(d.changes, func(c change) bool { return path.Dir(c[0].name) == dir })
		return nil
	})
	if err == nil && m.disk.realSync {
		err = m.disk.medium.SyncDir(dir)
	}
	return err
}

// inode returns what a file's name stands for. One that was not used before is synced.
func (d *Disk) inode(name string) *inode {
	if d.inodes[name] == nil {
		d.inodes[name] = &inode{}
	}
	return d.inodes[name]
}

// unlink runs act, which takes name from what has it. It returns that, if
// anything, in a form that a power cut can bring back.
func (d *Disk) unlink(name string, act func() error) (*inode, error) {
	content, err := disk.ReadAll(d.medium, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, act()
	case err != nil && d.isDir(name):
		return &inode{dir: true}, act()
	case err == nil:
		err = act()
	}
	if err != nil {
		return nil, err
	}
	gone := d.inode(name)
	gone.content = content
	d.room += int64(len(content))
	return gone, nil
}

func (d *Disk) record(c ...binding) {
	d.changes = append(d.changes, c)
	for _, b := range c {
		if d.inodes[b.name] = b.now; b.now == nil {
			delete(d.inodes, b.name)
		}
	}
}
