package simdisk

import "github.com/onceward/onceward/broker/internal/disk"

// inode is a file or directory, and how it differs from what was last synced.
type inode struct {
	dir        bool
	dirty      bool
	syncedSize int64
	replaced   []patch // oldest first
	// content is held only for a file that has no name on the medium.
	content []byte
}

type patch struct {
	at    int64
	bytes []byte
}

// willChange saves the synced bytes from at up to end of a file of the given size.
func (n *inode) willChange(f disk.File, size, at, end int64) error {
	if !n.dirty {
		n.dirty, n.syncedSize = true, size
	}
	if end = min(end, size, n.syncedSize); at >= end {
		return nil
	}
	old := patch{at, make([]byte, end-at)}
	n.replaced = append(n.replaced, old)
	_, err := f.ReadAt(old.bytes, at)
	return err
}

type file struct {
	disk.File
	name  string
	mount *mount
	inode *inode
}

func (f *file) ReadAt(p []byte, at int64) (int, error) {
	if err := f.mount.try(Read, f.name, func(*Disk) error { return nil }); err != nil {
		return 0, err
	}
	return f.File.ReadAt(p, at)
}

func (f *file) WriteAt(p []byte, at int64) (n int, err error) {
	err = f.mount.try(Write, f.name, func(d *Disk) error {
		size, err := f.Size()
		if err != nil {
			return err
		}
		fits := p[:max(0, min(int64(len(p)), size+d.room-at))]
		end := at + int64(len(fits))
		if len(fits) > 0 {
			if err := f.inode.willChange(f.File, size, at, end); err != nil {
				return err
			}
			d.room -= max(0, end-size)
			n, err = f.File.WriteAt(fits, at)
		}
		if err == nil && n < len(p) {
			err = d.noRoom("write", f.name)
		}
		return err
	})
	return n, err
}

func (f *file) Truncate(to int64) error {
	return f.mount.try(Change, f.name, func(d *Disk) error {
		size, err := f.Size()
		if err == nil {
			err = f.inode.willChange(f.File, size, to, size)
		}
		if err != nil {
			return err
		}
		d.room += max(0, size-to)
		return f.File.Truncate(to)
	})
}

func (f *file) Sync() error {
	err := f.mount.try(Sync, f.name, func(*Disk) error {
		f.inode.dirty, f.inode.replaced = false, nil
		return nil
	})
	if err == nil && f.mount.disk.realSync {
		err = f.File.Sync()
	}
	return err
}
