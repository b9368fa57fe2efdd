package simdisk

import (
	"math/rand/v2"
	"slices"

	"github.com/onceward/onceward/broker/internal/disk"
)

// contents is how a file differs from what was last synced.
type contents struct {
	dirty      bool
	syncedSize int64
	replaced   []patch // oldest first
}

type patch struct {
	at    int64
	bytes []byte
}

// willChange saves the synced bytes from at up to end.
func (c *contents) willChange(f disk.File, at, end int64) error {
	if c.dirty && at >= c.syncedSize {
		return nil
	}
	size, err := f.Size()
	if err != nil {
		return err
	}
	if !c.dirty {
		c.dirty, c.syncedSize = true, size
	}
	if end = min(end, size, c.syncedSize); at < end {
		old := patch{at, make([]byte, end-at)}
		c.replaced = append(c.replaced, old)
		_, err = f.ReadAt(old.bytes, at)
	}
	return err
}

func (c *contents) revert(f disk.File, random *rand.Rand) error {
	size, err := f.Size()
	if err != nil {
		return err
	}
	keep := c.syncedSize
	if len(c.replaced) == 0 && size > keep && random.IntN(2) == 0 {
		keep += random.Int64N(size - keep)
	}
	for _, old := range slices.Backward(c.replaced) {
		if _, err := f.WriteAt(old.bytes, old.at); err != nil {
			return err
		}
	}
	*c = contents{}
	return f.Truncate(keep)
}

type file struct {
	disk.File
	name     string
	mount    *mount
	contents *contents
}

func (f *file) do(op Op, act func() error) error {
	return f.mount.do(func(d *Disk) error {
		if d.fail != nil {
			if err := d.fail(op, f.name); err != nil {
				return err
			}
		}
		return act()
	})
}

func (f *file) ReadAt(p []byte, at int64) (int, error) {
	if err := f.do(Read, func() error { return nil }); err != nil {
		return 0, err
	}
	return f.File.ReadAt(p, at)
}

func (f *file) WriteAt(p []byte, at int64) (n int, err error) {
	err = f.do(Write, func() error {
		if err = f.contents.willChange(f.File, at, at+int64(len(p))); err == nil {
			n, err = f.File.WriteAt(p, at)
		}
		return err
	})
	return n, err
}

func (f *file) Truncate(size int64) error {
	return f.mount.do(func(*Disk) error {
		if err := f.contents.willChange(f.File, size, 1<<62); err != nil {
			return err
		}
		return f.File.Truncate(size)
	})
}

func (f *file) Sync() error {
	err := f.do(Sync, func() error {
		*f.contents = contents{}
		return nil
	})
	if err == nil && f.mount.disk.realSync {
		err = f.File.Sync()
	}
	return err
}
